# libhone-metrics.a. Any compiler links it, so it has no LTO objects; and it is small, so it has no
# debug information.
file(GLOB metrics_sources CONFIGURE_DEPENDS *.c *.S)
add_library(hone-metrics STATIC ${metrics_sources})
set_target_properties(hone-metrics PROPERTIES
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
    C_VISIBILITY_PRESET default
    INTERPROCEDURAL_OPTIMIZATION OFF)
target_compile_options(hone-metrics PRIVATE
    -Os -g0 -fno-ident -fno-lto -fno-stack-protector -U_FORTIFY_SOURCE)

# These run at a site with only the general registers saved.
set_source_files_properties(events.c memory.c sources_raw.c threads.c PROPERTIES
    COMPILE_OPTIONS "-mgeneral-regs-only;-ffreestanding;-fno-jump-tables")
# Nor do these call the C library, where a sanitizer would take their threads to be racing.
set_source_files_properties(accumulators.c reading.c tally.c PROPERTIES
    COMPILE_OPTIONS -ffreestanding)
# Only these are worth making fast rather than small.
set_property(SOURCE accumulators.c events.c tally.c threads.c APPEND PROPERTY COMPILE_OPTIONS -O2)

hone_install_library(hone-metrics hone-metrics metrics)
