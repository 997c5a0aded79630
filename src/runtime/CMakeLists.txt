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
set(shared_sources entry.S process.c sites.c system.c windows.c)
hone_image(hone_runtime image.ld ${shared_sources} attach.c environment.c store.c)

# The runtime that `hone cc` puts into each object.
hone_image(hone_source_runtime image.ld
    source_entry.S source_attach.c environment.c process.c store.c system.c)

# The tool runtime. Without -fasm, ISO C has no __seg_gs.
file(GLOB tool_sources CONFIGURE_DEPENDS tool_*.c tool_*.S)
hone_image(hone_tool_runtime image.ld ${shared_sources} allowances.c ${tool_sources})
target_compile_options(hone_tool_runtime PRIVATE -fasm)

# The agent, which goes into each process that hone follows.
hone_image(hone_agent agent.ld
    agent_entry.S agent.c agent_allowances.c agent_calls.c allowances.c system.c)
target_link_options(hone_agent PRIVATE LINKER:--eh-frame-hdr)
