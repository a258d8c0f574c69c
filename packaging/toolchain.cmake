# Builds against glibc 2.28, with the archives of zstd, zlib and SQLite. DIST_SYSROOT, in the
# environment, is what `scripts/dist-env ARCH` prints.
set(CMAKE_SYSROOT $ENV{DIST_SYSROOT})
get_filename_component(CMAKE_SYSTEM_PROCESSOR ${CMAKE_SYSROOT} NAME)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu-gcc)

# Debian's cross compiler would search its own, newer glibc before the sysroot.
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=include
  OUTPUT_VARIABLE compiler_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
set(CMAKE_C_FLAGS_INIT "-nostdinc -isystem ${compiler_headers} -isystem =/usr/include")
set(libc "-B\"${CMAKE_SYSROOT}/usr/lib64\" -L=/usr/lib64 -Wl,-rpath-link,=/lib64")
set(CMAKE_EXE_LINKER_FLAGS_INIT "${libc} -Wl,-z,relro,-z,now")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${libc} -Wl,-z,relro,-z,defs")

set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
