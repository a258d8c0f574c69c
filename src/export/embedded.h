/* Builds a text file into the program, so that a page's script and style keep their own files. */
#pragma once

/* Defines the string `name`. `path` is from src/. */
#define EMBED_TEXT(name, path)                                                               \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection"); \
    extern const char(name)[] __attribute__((visibility("hidden")))
