// Built as a program, and as a library that Python loads privately.
#include <cstdint>
#include <new>

#include "steptrace.h"

namespace cache
{
constexpr std::size_t MB = 1 << 20;
struct alignas(256) Page {
    char bytes[MB];
};
void *volatile kept;
volatile std::size_t too_much = SIZE_MAX / 4;

void grow(int pages)
{
    for (int i = 0; i < pages; i++) {
        kept = new Page;
        kept = new char[MB];
        kept = new (std::nothrow) char[MB];
    }
}

void churn()
{
    delete static_cast<Page *>(kept = new Page);
    delete[] static_cast<char *>(kept = new char[MB]);
}

bool fails_properly()
{
    try {
        kept = new char[too_much];
    } catch (const std::bad_alloc &) {
        return !(kept = new (std::nothrow) char[too_much]);
    }
    return false;
}
} // namespace cache

extern "C" int work()
{
    steptrace_step();
    bool failed_properly = cache::fails_properly();
    cache::grow(2);
    cache::churn();
    steptrace_step();
    return failed_properly ? 0 : 1;
}

int main()
{
    return work();
}
