# Builds the examples against an installed hone, or as a part of hone's own build:
#     cmake -S examples -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.21)
project(hone_examples C)

if(PROJECT_IS_TOP_LEVEL)
    find_package(hone 0.1 REQUIRED)

    # For --plugin and --tool, which take the C files too.
    foreach(source intensity.c optimizers/hottest_edge.c optimizers/next_tail.c
            optimizers/peephole.c optimizers/placement.c)
        cmake_path(GET source STEM name)
        add_library(${name} MODULE ${source})
        target_link_libraries(${name} PRIVATE hone::hone)
        set_target_properties(${name} PROPERTIES PREFIX "")
    endforeach()
endif()

foreach(name renderer server)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE hone::metrics)
endforeach()
