#include "probes/ascend/operator_types.h"

#define HASH_DIGITS 32

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool starts_with_hash(struct text text)
{
    size_t size = 0;
    while (size < text.size &&
           (is_digit(text.data[size]) || (text.data[size] >= 'a' && text.data[size] <= 'f')))
        size++;
    return size >= HASH_DIGITS;
}

static struct text between(const char *from, const char *to)
{
    return (struct text){from, (size_t)(to - from)};
}

/* A compiled operator gets a serial number, which may follow a version: MatMulV2 and 13. */
static struct text without_serial(struct text name)
{
    size_t size = name.size;
    while (size && is_digit(name.data[size - 1]))
        size--;
    if (size == name.size || *name.data < 'A' || *name.data > 'Z')
        return text_of("");
    return (struct text){name.data, size + (name.data[size - 1] == 'V')};
}

struct text operator_type_of(struct text name)
{
    const char *end = name.data + name.size, *first = memchr(name.data, '_', name.size);
    if (!first)
        return without_serial(name);
    const char *last = memrchr(name.data, '_', name.size);
    /* Add_ee98c6628030785f610b924ab1557b31_high_performance_210000000 */
    if (starts_with_hash(between(first + 1, end)))
        return between(name.data, first);
    /* aclnnAddmm_MatMulCommon_MatMulV2, Conv2DBackpropFilter6_MemSet */
    if ((text_starts_with(name, "aclnn") && last != first) ||
        text_equal(between(last, end), text_of("_MemSet")))
        return between(last + 1, end);
    /* trans_TransData_0 */
    if (text_starts_with(name, "trans_Trans") && last != first)
        return between(first + 1, last);
    /* hcom_allReduce__586_0_1 */
    const char *twice = text_starts_with(name, "hcom_") ? memmem(name.data, name.size, "__", 2) : 0;
    return twice ? between(name.data, twice + 1) : text_of("");
}
