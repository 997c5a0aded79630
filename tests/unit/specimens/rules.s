# Unwind rules that compilers seldom write. Nothing here is run.
        .macro function name
        .type \name, @function
\name:  .cfi_startproc
        nop
        .endm

        .macro end
        ret
        .cfi_endproc
        .endm

        .text
function every_rule
        .cfi_undefined %rax
        .cfi_same_value %rdx
        .cfi_register %rip, %rdi
        .cfi_val_offset %rsp, 16
        .cfi_offset %rbx, 24
        .cfi_offset %xmm15, -4096
        .skip 100
        .cfi_def_cfa %rbp, -16
        .skip 1000
        .cfi_def_cfa %r10, 0
        .skip 70000
        .cfi_restore %rip
        .cfi_restore %rbx
end

function remembered
        .cfi_def_cfa_offset 16
        .cfi_offset %rbx, -16
        .cfi_remember_state
        nop
        .cfi_def_cfa_offset 8
        .cfi_restore %rbx
        .cfi_escape 0x2e, 32                    # args_size 32
        nop
        .cfi_restore_state
end

function realigned
        .cfi_def_cfa_offset 24
        .cfi_escape 0x0f, 3, 0x77, 8, 0x06      # CFA = *(rsp + 8)
        nop
        .cfi_def_cfa_register %rbp
        .cfi_escape 0x10, 3, 2, 0x76, 0x70      # rbx is saved at rbp - 16
end

function reads_program_counter
        .cfi_escape 0x0f, 2, 0x80, 0            # CFA = rip + 0
end

function holds_address
        .cfi_escape 0x16, 3, 9, 0x03, 1, 0, 0, 0, 0, 0, 0, 0
end

function unknown_register
        .cfi_offset 49, -16
end

function restores_nothing
        .cfi_escape 0x0b
end
        .section .note.GNU-stack, "", @progbits
