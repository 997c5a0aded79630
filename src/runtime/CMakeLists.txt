# The counting runtime: a freestanding image that hone copies into each file it instruments.
set(layout ${CMAKE_CURRENT_SOURCE_DIR}/image.ld)
add_executable(hone_runtime entry.S attach.c environment.c process.c sites.c store.c system.c
    windows.c)
target_compile_options(hone_runtime PRIVATE
    -Os -fPIE -ffreestanding -mgeneral-regs-only -fasynchronous-unwind-tables -fvisibility=hidden
    -fno-stack-protector -fno-sanitize=all -fno-lto -U_FORTIFY_SOURCE)
target_link_options(hone_runtime PRIVATE
    -nostdlib -static -fno-sanitize=all LINKER:-T,${layout},--build-id=none,--strip-debug)
set_target_properties(hone_runtime PROPERTIES LINK_DEPENDS ${layout})
hone_embed(hone_runtime_image hone_runtime)
