/* The function that the installer's tests move by hand. It has a USDT probe. */
int through(int (*callback)(void))
{
    __asm__ volatile("nop\n"
                     "0: .pushsection .note.stapsdt, \"\", @note\n"
                     ".balign 4\n"
                     ".long 8, 2f - 1f, 3\n"
                     ".asciz \"stapsdt\"\n"
                     "1: .quad 0b - 1, 0, 0\n"
                     ".asciz \"specimen\", \"passing\", \"\"\n"
                     "2: .balign 4\n"
                     ".popsection");
    return callback() + 1;
}
