# A project of its own, for clang. One program holds all targets.
cmake_minimum_required(VERSION 3.25)
project(hone_fuzz LANGUAGES C ASM)

set(HONE_LTO OFF CACHE BOOL "")
add_subdirectory(../.. hone EXCLUDE_FROM_ALL)

# Only the engine is instrumented, and not the code that it carries as data.
set(sanitizers -fsanitize=fuzzer,address,undefined)
target_compile_options(hone_engine PUBLIC -O1 -gline-tables-only ${sanitizers})
target_compile_definitions(hone_engine PRIVATE HONE_FUZZING)

file(GLOB sources CONFIGURE_DEPENDS *.c)
set(parts_of_cli merge_inputs.c messages.c status.c)
list(TRANSFORM parts_of_cli PREPEND ../../src/cli/)
add_executable(hone_fuzz ${sources} ${parts_of_cli})
target_include_directories(hone_fuzz PRIVATE ../../src ../../include)
target_compile_definitions(hone_fuzz PRIVATE _GNU_SOURCE)
target_link_libraries(hone_fuzz PRIVATE hone_engine)
target_link_options(hone_fuzz PRIVATE ${sanitizers})
