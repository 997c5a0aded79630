# hone_image(NAME LAYOUT SOURCES...) builds a freestanding image, and NAME_image, which embeds it.
function(hone_image name layout)
    set(layout ${CMAKE_CURRENT_SOURCE_DIR}/${layout})
    add_executable(${name} ${ARGN})
    target_compile_options(${name} PRIVATE
        -Os -fPIE -ffreestanding -mgeneral-regs-only -fasynchronous-unwind-tables
        -fvisibility=hidden -fno-stack-protector -fno-sanitize=all -fno-lto -U_FORTIFY_SOURCE)
    target_link_options(${name} PRIVATE
        -nostdlib -static -fno-sanitize=all LINKER:-T,${layout},--build-id=none,--strip-debug)
    set_target_properties(${name} PROPERTIES LINK_DEPENDS ${layout})
    hone_embed(${name}_image ${name})
endfunction()

# The counting runtime, which is a part of each overlay that counts.
hone_image(hone_runtime image.ld
    entry.S attach.c environment.c process.c sites.c store.c system.c windows.c)

# The agent, which goes into each process that hone follows.
hone_image(hone_agent agent.ld agent_entry.S agent.c)
target_link_options(hone_agent PRIVATE LINKER:--eh-frame-hdr)
