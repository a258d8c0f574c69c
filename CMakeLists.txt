cmake_minimum_required(VERSION 3.16)
include(packaging/dependencies.cmake)
require_tools()
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(steptrace VERSION ${version} LANGUAGES C)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)

option(STEPTRACE_TESTS "Build the C tests and benchmarks" OFF)
option(STEPTRACE_WERROR "Treat warnings as errors" OFF)
option(STEPTRACE_FUZZ "Build the libFuzzer targets; needs clang" OFF)
set(STEPTRACE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE STEPTRACE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
  -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
if(STEPTRACE_WERROR)
  add_compile_options(-Werror)
endif()
if(STEPTRACE_SANITIZE)
  add_compile_options(-fsanitize=${STEPTRACE_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${STEPTRACE_SANITIZE})
  # The default linker takes three times as long over the many tests. GCC knows lld from 9 on.
  find_program(LLD ld.lld)
  if(LLD AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 9)
    add_link_options(-fuse-ld=lld)
  endif()
endif()
if(STEPTRACE_FUZZ)
  # scripts/fuzz halts on the first report, unless it is told to list them all.
  add_compile_options(-fsanitize=fuzzer-no-link -fsanitize-recover=undefined
    -fno-sanitize-coverage=trace-cmp)
  # Clang's check, unlike GCC's in the C tests, objects to the end of an empty array: NULL + 0.
  add_compile_options(-fno-sanitize=pointer-overflow)
endif()
include_directories(src include)
find_package(Threads REQUIRED)

look_for_library(zstd zstd zstd.h libzstd-dev libzstd-devel)
look_for_library(z zlib zlib.h zlib1g-dev zlib-devel)
look_for_library(sqlite3 SQLite sqlite3.h libsqlite3-dev sqlite-devel)
stop_if_any_missing()

function(find_sources result)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*.c")
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${found} PARENT_SCOPE)
endfunction()

find_sources(shared_sources base model ring)
add_library(shared STATIC ${shared_sources})

# What the job loads. It links libc alone, and torch's C++ exceptions unwind through it.
find_sources(job_sources recorder probes)
find_sources(heap_sources probes/heap/preload)
find_sources(osrt_sources probes/osrt/preload)
find_sources(hccl_sources probes/hccl/preload)
list(REMOVE_ITEM job_sources ${hccl_sources})
find_sources(nvtx_sources probes/nvtx/shim)
find_sources(gate_sources probes/mstx/gate)
list(REMOVE_ITEM job_sources ${heap_sources} ${osrt_sources} ${nvtx_sources} ${gate_sources})
add_library(preload SHARED ${job_sources})
set_target_properties(preload PROPERTIES OUTPUT_NAME steptrace)
target_compile_options(preload PRIVATE -fasynchronous-unwind-tables -ftls-model=initial-exec)
target_link_options(preload PRIVATE LINKER:--gc-sections,-z,now,-z,nodelete)
target_link_libraries(preload PRIVATE shared Threads::Threads ${CMAKE_DL_LIBS})

# Stands in front of malloc, so it is loaded for --host-heap only. Without builtins, the compiler
# assumes nothing about the functions that it defines.
add_library(preload_heap SHARED ${heap_sources})
set_target_properties(preload_heap PROPERTIES OUTPUT_NAME steptrace-heap)
target_compile_options(preload_heap PRIVATE -fasynchronous-unwind-tables -fno-builtin)
target_link_options(preload_heap PRIVATE LINKER:-z,now,-z,nodelete)
target_link_libraries(preload_heap PRIVATE ${CMAKE_DL_LIBS})

# Stands in front of libc's blocking calls, so it is loaded for --host-sys osrt only. A cancelled
# thread unwinds through it.
set(osrt_versions ${PROJECT_SOURCE_DIR}/src/probes/osrt/preload/versions.map)
add_library(preload_osrt SHARED ${osrt_sources})
set_target_properties(preload_osrt PROPERTIES OUTPUT_NAME steptrace-osrt
  LINK_DEPENDS ${osrt_versions})
target_compile_options(preload_osrt PRIVATE -fasynchronous-unwind-tables -fno-builtin
  -ftls-model=initial-exec -U_FORTIFY_SOURCE)
target_link_options(preload_osrt PRIVATE
  LINKER:-z,now,-z,nodelete,--version-script=${osrt_versions})
target_link_libraries(preload_osrt PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# Stands in front of dlsym, so it is loaded only where there is CANN.
add_library(preload_hccl SHARED ${hccl_sources})
set_target_properties(preload_hccl PROPERTIES OUTPUT_NAME steptrace-hccl)
# A sanitizer calls dlsym before it can check anything.
target_compile_options(preload_hccl PRIVATE -fasynchronous-unwind-tables -fno-sanitize=all)
target_link_options(preload_hccl PRIVATE LINKER:-z,now,-z,nodelete)
target_link_libraries(preload_hccl PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(preload preload_hccl)

# What NVTX loads, and a file whose name makes Ascend's frameworks report their pools.
add_library(nvtx_shim SHARED ${nvtx_sources})
set_target_properties(nvtx_shim PROPERTIES OUTPUT_NAME steptrace-nvtx)
target_link_libraries(nvtx_shim PRIVATE ${CMAKE_DL_LIBS})
add_library(pool_gate SHARED ${gate_sources})
set_target_properties(pool_gate PROPERTIES OUTPUT_NAME steptrace-as-libascend_kernel_hook)
add_dependencies(preload nvtx_shim pool_gate)

find_sources(tool_sources trace collector import analysis export)
add_library(tool STATIC ${tool_sources})
# Pages embed their scripts and styles with .incbin, which dependency scanning cannot see.
file(GLOB_RECURSE page_parts CONFIGURE_DEPENDS src/export/*.js src/export/*.css src/export/*.html)
find_sources(export_sources export)
set_source_files_properties(${export_sources} PROPERTIES OBJECT_DEPENDS "${page_parts}")
target_compile_options(tool PRIVATE -Wa,-I${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tool PUBLIC shared ${zstd_LIBRARY} ${z_LIBRARY} ${sqlite3_LIBRARY} m
  Threads::Threads ${CMAKE_DL_LIBS})

find_sources(cli_sources cli)
add_executable(steptrace ${cli_sources})
target_link_libraries(steptrace PRIVATE tool)
# Stored summaries are trusted only by the build that made them.
target_link_options(steptrace PRIVATE LINKER:--build-id)

include(packaging/install.cmake)

if(STEPTRACE_FUZZ)
  set(command_sources ${cli_sources})
  list(FILTER command_sources EXCLUDE REGEX "/main.c$")
  file(GLOB fuzz_support CONFIGURE_DEPENDS tests/fuzz/support/*.c)
  # An archive, so that only an importer's target gets the fuzz_one of support/imports.c.
  add_library(fuzzed STATIC ${command_sources} ${fuzz_support}
    tests/c/support/cluster.c tests/c/support/memory_source.c)
  file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.c)
  add_custom_target(fuzzers)
  foreach(source ${fuzz_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(fuzz_${name} ${source})
    target_link_libraries(fuzz_${name} PRIVATE fuzzed tool -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name})
  endforeach()
endif()

if(STEPTRACE_TESTS)
  look_for_library(cmocka cmocka cmocka.h libcmocka-dev libcmocka-devel)
  stop_if_any_missing()
  enable_testing()
  file(GLOB test_sources CONFIGURE_DEPENDS tests/c/test_*.c)
  list(FILTER test_sources EXCLUDE REGEX "test_ring_threads")
  file(GLOB support_sources CONFIGURE_DEPENDS tests/c/support/*.c)
  add_library(test_support STATIC EXCLUDE_FROM_ALL ${support_sources})
  target_link_libraries(test_support PUBLIC tool)
  add_custom_target(c_tests)
  foreach(source ${test_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} EXCLUDE_FROM_ALL ${source})
    add_dependencies(c_tests ${name})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
    target_link_libraries(${name} PRIVATE test_support ${cmocka_LIBRARY} Threads::Threads)
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
  target_sources(test_calling PRIVATE src/recorder/foreign_call.c)
  target_sources(test_detail PRIVATE src/recorder/anomaly.c src/recorder/budget.c
    src/recorder/windows.c)
  target_sources(test_collectives PRIVATE src/recorder/handles.c src/recorder/period.c)
  target_sources(test_metrics_server PRIVATE src/cli/metrics/address.c src/cli/metrics/seat.c
    src/cli/metrics/server.c)
  target_sources(test_metrics_text PRIVATE src/cli/metrics/file.c src/cli/metrics/text.c
    src/cli/live/state.c)
  target_sources(test_live PRIVATE src/cli/live/figures.c src/cli/live/judging.c
    src/cli/live/lease.c src/cli/live/peers.c src/cli/live/stint.c src/cli/live/tracker.c
    src/cli/live/view.c src/cli/live/window.c)
  target_sources(test_trial PRIVATE src/recorder/trial.c)
  if(CMAKE_CROSSCOMPILING)
    # qemu-user refuses such a copy of a process.
    set_tests_properties(test_trial PROPERTIES DISABLED ON)
  endif()
  target_sources(test_mspti_buffers PRIVATE src/probes/ascend/mspti_buffers.c)

  # TSan goes with no other sanitizer, so this test has its own copy of what it runs.
  add_executable(test_ring_threads EXCLUDE_FROM_ALL tests/c/test_ring_threads.c src/ring/drain.c
    src/ring/trim.c src/ring/writer.c src/model/process.c src/base/alloc.c src/base/error.c
    src/base/text.c)
  set_target_properties(test_ring_threads PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  target_link_libraries(test_ring_threads PRIVATE ${cmocka_LIBRARY} Threads::Threads)
  if(STEPTRACE_SANITIZE)
    target_compile_options(test_ring_threads PRIVATE -O1 -fno-sanitize=all -fsanitize=thread)
    target_link_options(test_ring_threads PRIVATE -fno-sanitize=all -fsanitize=thread)
  endif()
  add_dependencies(c_tests test_ring_threads)
  add_test(NAME test_ring_threads COMMAND ${PROJECT_SOURCE_DIR}/scripts/fixed-addresses
    ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:test_ring_threads>)

  # Stand-ins for vendors' libraries: tests/stand_ins/NAME/*.c becomes stand_ins/libNAME.so.
  file(GLOB stand_in_sources CONFIGURE_DEPENDS tests/stand_ins/*/*.c)
  foreach(source ${stand_in_sources})
    get_filename_component(folder ${source} DIRECTORY)
    get_filename_component(name ${folder} NAME)
    if(NOT TARGET stand_in_${name})
      add_library(stand_in_${name} SHARED)
      set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${name}
        C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/stand_ins)
      target_compile_options(stand_in_${name} PRIVATE -Wno-missing-prototypes)
      target_link_libraries(stand_in_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
    endif()
    target_sources(stand_in_${name} PRIVATE ${source})
  endforeach()
  set_target_properties(stand_in_cuda PROPERTIES SOVERSION 1)
  target_link_libraries(stand_in_nccl PRIVATE stand_in_cuda)
  target_link_libraries(stand_in_hccl PRIVATE stand_in_ascendcl)
  target_link_libraries(stand_in_torch_npu_hccl PRIVATE stand_in_hccl stand_in_ascendcl
    stand_in_c10d_work)

  # Jobs written in C, which the Python tests and the benchmarks trace.
  file(GLOB program_sources CONFIGURE_DEPENDS tests/jobs/*.c bench/*.c bench/soak/*.c
    bench/scale/*.c)
  foreach(source ${program_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/jobs)
    target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  endforeach()
  add_library(unhook MODULE bench/unhook/unhook.c)
  set_target_properties(unhook PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/jobs)
  target_link_libraries(unhook PRIVATE ${CMAKE_DL_LIBS})
  target_link_libraries(hold_collector PRIVATE shared)
  target_link_libraries(compare_scale PRIVATE tool)
  target_link_libraries(count_events PRIVATE tool)
  target_link_libraries(import_alone PRIVATE tool)
  target_link_libraries(device_user PRIVATE
    "$<FILTER:$<TARGET_OBJECTS:preload>,INCLUDE,/src/recorder/>" shared)
  add_dependencies(device_user preload)
  target_link_libraries(age_run PRIVATE test_support)
  target_link_libraries(made_up_page PRIVATE test_support)
  target_link_libraries(move_ranks PRIVATE tool)
  target_link_libraries(multiply_run PRIVATE tool)
  target_link_libraries(generate_run PRIVATE tool)
  target_link_libraries(list_collectives PRIVATE tool)
  target_link_libraries(unpack_blocks PRIVATE tool)
endif()
