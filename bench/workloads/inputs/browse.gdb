# What a user or an editor asks of a library's debug information. Nothing is run.
set width 0
info functions sanitizer
info variables flags
info types Allocator
ptype/o __sanitizer::CommonFlags
info scope __sanitizer::InternalAlloc
disassemble __sanitizer::VSNPrintf
disassemble /r __interceptor_ioctl
complete break __sanitizer::S
rbreak ^__interceptor_strc
info breakpoints
