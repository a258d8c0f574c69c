#include "collector/unwind_excerpt.h"

#include <elf.h>

#define MAX_ENTRY_SIZE (1 << 20)
#define SECTION_NAMES "\0.eh_frame"

/* The one form of .eh_frame_hdr that linkers write. Its rows follow, by address. */
struct index_header {
    uint8_t version, pointer_encoding, count_encoding, row_encoding;
    uint32_t pointer, count;
};
enum { ENCODING_UNSIGNED_32 = 0x03, ENCODING_32_FROM_INDEX = 0x3b };

struct index_row {
    int32_t function, entry;
};

/* An entry is a function's own (FDE), or one that several have in common (CIE). */
struct entry_header {
    uint32_t size;           /* of what follows this field */
    uint32_t back_to_common; /* from this field */
};

struct image_header {
    Elf64_Ehdr file;
    Elf64_Shdr sections[3];
    char names[16];
};

/* 0 for none. */
static uint64_t find_entry(const struct elf_file *file, uint64_t address)
{
    struct index_header header;
    uint64_t index = file->unwind_index, entry = 0;
    if (!elf_file_read_loaded(file, index, &header, sizeof header) || header.version != 1 ||
        header.count_encoding != ENCODING_UNSIGNED_32 ||
        header.row_encoding != ENCODING_32_FROM_INDEX)
        return 0;
    for (uint64_t low = 0, high = header.count; low < high;) {
        uint64_t middle = (low + high) / 2;
        struct index_row row;
        if (!elf_file_read_loaded(file, index + sizeof header + middle * sizeof row, &row,
                                  sizeof row))
            return 0;
        if (index + (uint64_t)(int64_t)row.function <= address) {
            entry = index + (uint64_t)(int64_t)row.entry;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return entry;
}

static bool add_entry(const struct elf_file *file, uint64_t address, struct buffer *image)
{
    uint32_t size;
    if (!elf_file_read_loaded(file, address, &size, sizeof size) || size < sizeof size ||
        size > MAX_ENTRY_SIZE)
        return false;
    size += sizeof size;
    bool read = elf_file_read_loaded(file, address, buffer_room(image, size), size);
    image->size += size;
    return read;
}

static struct image_header describe(uint16_t machine, uint64_t address, size_t size)
{
    return (struct image_header){
        {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
         ET_DYN,
         machine,
         EV_CURRENT,
         .e_shoff = offsetof(struct image_header, sections),
         .e_ehsize = sizeof(Elf64_Ehdr),
         .e_shentsize = sizeof(Elf64_Shdr),
         .e_shnum = 3,
         .e_shstrndx = 2},
        {{0},
         {1, SHT_PROGBITS, SHF_ALLOC, address, sizeof(struct image_header), size},
         {0, SHT_STRTAB, 0, 0, offsetof(struct image_header, names), sizeof SECTION_NAMES}},
        SECTION_NAMES,
    };
}

bool unwind_excerpt(const struct elf_file *file, uint64_t address, struct buffer *image)
{
    struct image_header header = {0};
    struct entry_header own;
    uint64_t entry = find_entry(file, address);
    buffer_add(image, &header, sizeof header);
    if (!entry || !elf_file_read_loaded(file, entry, &own, sizeof own) ||
        !add_entry(file, entry + sizeof own.size - own.back_to_common, image))
        return false;
    size_t common_size = image->size - sizeof header;
    if (!add_entry(file, entry, image))
        return false;
    own.back_to_common = (uint32_t)(common_size + sizeof own.size);
    memcpy(image->data + sizeof header + common_size, &own, sizeof own);
    /* The entry counts addresses from its own, which therefore stays. */
    header = describe(file->machine, entry - common_size, image->size - sizeof header);
    memcpy(image->data, &header, sizeof header);
    return true;
}
