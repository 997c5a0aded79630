# An .eh_frame written by hand, with what linkers pass on when they cannot parse one. The link
# defines ENCODING as 0x1b (pc-relative) or 0x1a (pc-relative, 16 bits), and WIDTH to match.
        .text
        .type first, @function
        .type second, @function
first:  nop
        ret
second: nop
        nop
        ret

        .macro number value
        .if WIDTH == 2
        .short \value
        .else
        .long \value
        .endif
        .endm

        .macro entry start, size, location
        .long 2f - 1f
1:      .long . - common
        number "\start - ."
        number \size
        .byte 0
        .ifnb \location
        .byte 0x01                              # set_loc
        number "\location - ."
        .byte 0x0e, 16                          # def_cfa_offset 16
        .endif
        .balign 4, 0
2:
        .endm

        .section .eh_frame, "a", @progbits
        .balign 4
common: .long 2f - 1f
1:      .long 0
        .byte 1
        .asciz "zR"
        .byte 1, 0x78, 16, 1, ENCODING
        .byte 0x0c, 7, 8, 0x90, 1               # the state just after a call
        .balign 4, 0
2:      entry first, 2
        entry second, 0                         # empty
        entry common, 4                         # not code
        .long 0                                 # a terminator in the middle
        entry second, 3, second+2
        .long 0
        .section .note.GNU-stack, "", @progbits
