cmake_minimum_required(VERSION 3.25)
project(hone VERSION 0.1.0 LANGUAGES C ASM)

option(HONE_WERROR "Treat warnings as errors" OFF)
option(HONE_LTO "Optimize at link time" ON)
option(HONE_TESTS "Build the unit tests, which need cmocka" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g") # Assertions stay on.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(src include)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
add_compile_options(
    -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings -Wpointer-arith
    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
    "$<$<BOOL:${HONE_WERROR}>:-Werror>")

include(cmake/embed.cmake)
include(cmake/library.cmake)
include(cmake/page.cmake)

# Code that runs inside other programs. hone carries the images as data.
add_subdirectory(src/runtime)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ${HONE_LTO})

add_subdirectory(models)
add_subdirectory(tools)
add_subdirectory(src/metrics)
add_subdirectory(src/probe/routines)
add_subdirectory(src/sidecar)
add_subdirectory(examples)

file(GLOB engine_sources CONFIGURE_DEPENDS src/*/*.c)
list(FILTER engine_sources EXCLUDE REGEX "/src/(cli|metrics|runtime|sidecar)/[^/]*$")
list(APPEND engine_sources
    src/metrics/accumulators.c src/metrics/sources.c src/metrics/sources_raw.c)
add_library(hone_engine STATIC ${engine_sources})
target_link_libraries(hone_engine
    PUBLIC hone_shipped_models
    PUBLIC hone_runtime_image hone_tool_runtime_image hone_shipped_tools hone_probe_image
    PUBLIC hone_source_runtime_image hone_agent_image hone_page
    PUBLIC Zydis dw elf z xxhash zstd md iberty pthread m)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(hone ${cli_sources})
target_compile_definitions(hone PRIVATE HONE_VERSION="${PROJECT_VERSION}")
target_link_libraries(hone PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,hone_engine>" hone_sidecar_image)
hone_export_api(hone)
set_target_properties(hone PROPERTIES EXPORT_NAME program)
install(TARGETS hone EXPORT hone)

hone_add_library(hone_engine)
include(cmake/install.cmake)
include(cmake/deb/deb.cmake)

if(HONE_TESTS)
    enable_testing()
    add_subdirectory(tests/unit)
endif()
