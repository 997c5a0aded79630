# The sidecar, which hosts the tool of a baked file. Each such file carries it, so it is small, and
# needs no library but the C library.
file(GLOB sidecar_sources CONFIGURE_DEPENDS *.c ../base/*.c ../host/*.c)
add_executable(hone_sidecar ${sidecar_sources}
    ../api/vocabulary.c ../live/procfs.c ../x86/gs_setters.c)
target_compile_options(hone_sidecar PRIVATE -ffunction-sections -fdata-sections -fno-sanitize=all)
target_link_options(hone_sidecar PRIVATE -s -fno-sanitize=all LINKER:--gc-sections,--build-id=none)
target_link_libraries(hone_sidecar PRIVATE :libxxhash.a iberty pthread)
hone_export_api(hone_sidecar)
hone_embed(hone_sidecar_image hone_sidecar)
