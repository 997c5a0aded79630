/* One segment at address 0, with the agent's data at a fixed distance behind it. */
ENTRY(hone_agent_header)
PHDRS { image PT_LOAD FLAGS(5); }
SECTIONS
{
    . = 0;
    .text : {
        hone_agent_data = . + 0x3000;
        *(.text.header) *(.text .text.*)
    } :image
    .rodata : { *(.rodata .rodata.*) }
    .eh_frame_hdr : { hone_agent_frame_index = .; *(.eh_frame_hdr) }
    .eh_frame : { *(.eh_frame) LONG(0) }
    ASSERT(. <= hone_agent_data, "the agent is larger than AGENT_TEXT_BYTES")
    .writable : { *(.data .data.* .bss .bss.* .got) }
    ASSERT(SIZEOF(.writable) == 0, "the agent can hold no variables and no stored addresses")
    /DISCARD/ : { *(.note.*) *(.comment) }
}
