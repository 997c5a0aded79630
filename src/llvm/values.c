#include "llvm/values.h"

#include <string.h>

#include "base/prefixes.h"

unsigned value_opcode(IrValue value)
{
    unsigned kind = llvm.GetValueKind(value);
    if (kind == IR_InstructionValueKind)
        return llvm.GetInstructionOpcode(value);
    return kind == IR_ConstantExprValueKind ? llvm.GetConstOpcode(value) : 0;
}

bool is_call(unsigned opcode)
{
    return opcode == IR_Call || opcode == IR_Invoke || opcode == IR_CallBr;
}

bool is_pointer(IrValue value)
{
    return llvm.GetTypeKind(llvm.TypeOf(value)) == IR_PointerTypeKind;
}

const char *value_name(IrValue value)
{
    size_t length;
    const char *name = llvm.GetValueName2(value, &length);
    return length ? name : "";
}

bool constant_integer(IrValue value, int64_t *number)
{
    if (!value || llvm.GetValueKind(value) != IR_ConstantIntValueKind)
        return false;
    IrType type = llvm.TypeOf(value);
    if (llvm.GetTypeKind(type) != IR_IntegerTypeKind || llvm.GetIntTypeWidth(type) > 64)
        return false;
    *number = llvm.ConstIntGetSExtValue(value);
    return true;
}

IrValue called_function(IrValue call)
{
    IrValue callee = llvm.GetCalledValue(call);
    return llvm.GetValueKind(callee) == IR_FunctionValueKind ? callee : NULL;
}

const char *intrinsic_name(IrValue value)
{
    IrValue callee = is_call(value_opcode(value)) ? called_function(value) : NULL;
    unsigned number = callee ? llvm.GetIntrinsicID(callee) : 0;
    size_t length;
    return number ? llvm.IntrinsicGetName(number, &length) : "";
}

bool is_marker(IrValue instruction)
{
    const char *name = intrinsic_name(instruction);
    return *name && (starts_with(name, "llvm.lifetime.") || starts_with(name, "llvm.dbg.") ||
                     strcmp(name, "llvm.pseudoprobe") == 0);
}

/* LLVM's search by name is slow, and the names are a few literals. */
static unsigned attribute_kind(const char *name)
{
    static struct {
        const char *name;
        unsigned kind;
    } known[32];
    size_t i = 0;
    while (i + 1 < COUNT(known) && known[i].name && known[i].name != name)
        i++;
    if (known[i].name != name) {
        known[i].name = name;
        known[i].kind = llvm.GetEnumAttributeKindForName(name, strlen(name));
    }
    return known[i].kind;
}

IrAttribute function_attribute(IrValue function, int place, const char *name)
{
    return llvm.GetEnumAttributeAtIndex(function, place, attribute_kind(name));
}

IrAttribute call_attribute(IrValue call, int place, const char *name)
{
    IrAttribute own = llvm.GetCallSiteEnumAttribute(call, place, attribute_kind(name));
    IrValue callee = own ? NULL : called_function(call);
    return callee ? function_attribute(callee, place, name) : own;
}

const char *metadata_string(IrValue node, unsigned operand, Arena *arena)
{
    IrValue value =
        operand < llvm.GetMDNodeNumOperands(node) ? llvm.GetOperand(node, operand) : NULL;
    unsigned length = 0;
    const char *text = value ? llvm.GetMDString(value, &length) : NULL;
    return text ? arena_printf(arena, "%.*s", (int)length, text) : "";
}
