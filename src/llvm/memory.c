#include "llvm/memory.h"

#include "base/prefixes.h"

enum { MAX_ADDRESS_STEPS = 16, MAX_ARGUMENTS = 16 };

/* LLVM's `memory` attribute has these two bits for each kind of memory. */
enum { READS = 1, WRITES = 2, ACCESSES = READS | WRITES };
enum { ARGUMENT_SHIFT = 0, INACCESSIBLE_SHIFT = 2, ERRNO_SHIFT = 4, OTHER_SHIFT = 6 };

/* Offsets wrap, as addresses do. */
typedef struct {
    IrValue base, index;
    uint64_t scale, offset;
} Address;

MemoryFacts find_memory_facts(IrBody *body)
{
    return (MemoryFacts){.objects = find_objects(body),
                         .layout = llvm.GetModuleDataLayout(body->unit->module)};
}

/* To ask for the size of a scalable type is a fatal error. A struct has only such, or none. */
static bool has_fixed_size(IrType type)
{
    for (;;) {
        unsigned kind = llvm.GetTypeKind(type);
        if (kind == IR_ArrayTypeKind)
            type = llvm.GetElementType(type);
        else if (kind == IR_StructTypeKind && llvm.CountStructElementTypes(type))
            type = llvm.StructGetTypeAtIndex(type, 0);
        else
            return kind != IR_ScalableVectorTypeKind && kind != IR_TargetExtTypeKind;
    }
}

static uint32_t access_size(const MemoryFacts *facts, IrValue value)
{
    IrType type = llvm.TypeOf(value);
    uint64_t size = has_fixed_size(type) ? llvm.StoreSizeOfType(facts->layout, type) : 0;
    return size <= INT32_MAX ? size : 0;
}

static bool adds_without_wrapping(IrValue value, unsigned opcode)
{
    if (opcode == IR_Or)
        return llvm.GetIsDisjoint(value);
    return (opcode == IR_Add || opcode == IR_Sub) &&
           (llvm.GetNSW(value) || llvm.GetIntTypeWidth(llvm.TypeOf(value)) >= 64);
}

/* Takes the constant out of an index such as `i + 1`, so that a[i] and a[i + 1] differ. */
static void simplify_index(Address *address)
{
    for (int step = 0; step < MAX_ADDRESS_STEPS; step++) {
        IrValue index = address->index;
        unsigned opcode =
            llvm.GetValueKind(index) == IR_InstructionValueKind ? value_opcode(index) : 0;
        int64_t number = 0;
        if (opcode != IR_SExt && !(adds_without_wrapping(index, opcode) &&
                                   constant_integer(llvm.GetOperand(index, 1), &number)))
            return;
        if (llvm.GetValueKind(llvm.GetOperand(index, 0)) != IR_InstructionValueKind &&
            llvm.GetValueKind(llvm.GetOperand(index, 0)) != IR_ArgumentValueKind)
            return;
        address->offset += (opcode == IR_Sub ? -address->scale : address->scale) * (uint64_t)number;
        address->index = llvm.GetOperand(index, 0);
    }
}

/* False if the address already has its one variable index. */
static bool add_index(const MemoryFacts *facts, Address *address, IrValue index, IrType element)
{
    uint64_t size = llvm.ABISizeOfType(facts->layout, element);
    int64_t number;
    if (constant_integer(index, &number)) {
        address->offset += size * (uint64_t)number;
        return true;
    }
    if (address->index || size > UINT32_MAX || location_of(facts->objects.body, index) == NO_INDEX)
        return false;
    address->index = index;
    address->scale = size;
    simplify_index(address);
    return true;
}

/* Replaces a base that is a getelementptr by that one's own base, if it can. */
static bool fold_base(const MemoryFacts *facts, Address *address)
{
    IrValue pointer = address->base;
    IrType type = llvm.GetGEPSourceElementType(pointer);
    Address folded = *address;
    if (!has_fixed_size(type))
        return false;
    for (int i = 1, count = llvm.GetNumOperands(pointer); i < count; i++) {
        IrValue index = llvm.GetOperand(pointer, i);
        if (i > 1 && llvm.GetTypeKind(type) == IR_StructTypeKind) {
            unsigned field = llvm.ConstIntGetZExtValue(index);
            folded.offset += llvm.OffsetOfElement(facts->layout, type, field);
            type = llvm.StructGetTypeAtIndex(type, field);
            continue;
        }
        type = i > 1 ? llvm.GetElementType(type) : type;
        if (!add_index(facts, &folded, index, type))
            return false;
    }
    folded.base = llvm.GetOperand(pointer, 0);
    *address = folded;
    return true;
}

int64_t constant_displacement(const MemoryFacts *facts, IrValue instruction)
{
    Address address = {.base = instruction};
    return is_pointer(instruction) && fold_base(facts, &address) && !address.index
               ? (int64_t)address.offset
               : 0;
}

static Address find_address(const MemoryFacts *facts, IrValue pointer)
{
    Address address = {.base = pointer};
    for (int step = 0; step < MAX_ADDRESS_STEPS; step++) {
        unsigned opcode = value_opcode(address.base);
        if (opcode == IR_BitCast && is_pointer(llvm.GetOperand(address.base, 0)))
            address.base = llvm.GetOperand(address.base, 0);
        else if (opcode != IR_GetElementPtr || !fold_base(facts, &address))
            break;
    }
    return address;
}

/* A base that is no location has to be a global or a plain number, such as a device's register. */
static bool resolve_constant_base(Address *address)
{
    int64_t number;
    if (value_opcode(address->base) == IR_IntToPtr &&
        constant_integer(llvm.GetOperand(address->base, 0), &number)) {
        address->offset += (uint64_t)number;
        return true;
    }
    unsigned kind = llvm.GetValueKind(address->base);
    return kind == IR_GlobalVariableValueKind || kind == IR_ConstantPointerNullValueKind;
}

static MemoryUse *add_use(MemoryFacts *facts, uint32_t object, unsigned access)
{
    vec_push(facts->objects.body->scratch, &facts->uses,
             (MemoryUse){.base = NO_INDEX,
                         .index = NO_INDEX,
                         .object = object,
                         .reads = access & READS,
                         .writes = access & WRITES,
                         .is_private = facts->objects.are_private.items[object]});
    return &vec_last(&facts->uses);
}

static void use_pointer(MemoryFacts *facts, IrValue pointer, uint32_t size, unsigned access)
{
    const IrBody *body = facts->objects.body;
    MemoryUse *use = add_use(facts, object_of(&facts->objects, pointer), access);
    Address address = find_address(facts, pointer);
    use->base = location_of(body, address.base);
    if (use->base == NO_INDEX && !resolve_constant_base(&address))
        return;
    use->index = address.index ? location_of(body, address.index) : NO_INDEX;
    use->scale = address.scale;
    use->offset = (int64_t)address.offset;
    use->size = size;
}

/* One who writes it does not read it, lest a loop see a value go round. */
static void use_hidden(MemoryFacts *facts, unsigned access)
{
    add_use(facts, HIDDEN_OBJECT, access & WRITES ? WRITES : READS)->size = 1;
}

static void use_everything(MemoryFacts *facts)
{
    add_use(facts, UNKNOWN_OBJECT, ACCESSES);
    use_hidden(facts, ACCESSES);
}

static uint64_t call_effects(IrValue call)
{
    IrValue callee = called_function(call);
    IrAttribute attributes[] = {
        call_attribute(call, IR_AttributeFunctionIndex, "memory"),
        callee ? function_attribute(callee, IR_AttributeFunctionIndex, "memory") : NULL};
    uint64_t effects = UINT64_MAX;
    for (size_t i = 0; i < COUNT(attributes); i++)
        effects &= attributes[i] ? llvm.GetEnumAttributeValue(attributes[i]) : UINT64_MAX;
    return effects;
}

/* Of memcpy, memmove and memset; else 0. */
static uint32_t copied_size(IrValue call)
{
    const char *name = intrinsic_name(call);
    int64_t size;
    return starts_with(name, "llvm.mem") && llvm.GetNumArgOperands(call) >= 3 &&
                   constant_integer(llvm.GetOperand(call, 2), &size) && size > 0 &&
                   size <= INT32_MAX
               ? size
               : 0;
}

static void use_arguments(MemoryFacts *facts, IrValue call, unsigned effect)
{
    for (int i = 0, count = (int)llvm.GetNumArgOperands(call); i < count; i++) {
        IrValue argument = llvm.GetOperand(call, i);
        if (!is_pointer(argument) || call_attribute(call, i + 1, "readnone"))
            continue;
        unsigned access = effect & ~(call_attribute(call, i + 1, "readonly") ? WRITES : 0) &
                          ~(call_attribute(call, i + 1, "writeonly") ? READS : 0);
        if (access)
            use_pointer(facts, argument, copied_size(call), access);
    }
}

/* Intrinsics such as llvm.assume claim inaccessible memory only to stay in their place. */
static void use_for_call(MemoryFacts *facts, IrValue call)
{
    uint64_t effects = call_effects(call);
    unsigned arguments = effects >> ARGUMENT_SHIFT & ACCESSES;
    unsigned other = effects >> OTHER_SHIFT & ACCESSES;
    unsigned hidden = (effects >> INACCESSIBLE_SHIFT | effects >> ERRNO_SHIFT) & ACCESSES;
    if (llvm.GetNumArgOperands(call) > MAX_ARGUMENTS)
        other |= arguments;
    if (other)
        add_use(facts, UNKNOWN_OBJECT, other);
    if (arguments & ~other)
        use_arguments(facts, call, arguments);
    if (hidden && (other || !*intrinsic_name(call)))
        use_hidden(facts, hidden);
}

static void use_for_access(MemoryFacts *facts, IrValue instruction, unsigned opcode)
{
    IrValue pointer = llvm.GetOperand(instruction, address_operand(instruction));
    IrValue data =
        opcode == IR_Load ? instruction : llvm.GetOperand(instruction, opcode != IR_Store);
    unsigned access = opcode == IR_Load ? READS : opcode == IR_Store ? WRITES : ACCESSES;
    use_pointer(facts, pointer, access_size(facts, data), access);
    if (opcode == IR_AtomicCmpXchg || llvm.GetOrdering(instruction) > IR_AtomicOrderingMonotonic)
        use_everything(facts);
    else if (llvm.GetVolatile(instruction))
        use_hidden(facts, WRITES);
}

void add_memory_uses(MemoryFacts *facts, IrValue instruction, Operation *operation)
{
    unsigned opcode = value_opcode(instruction);
    facts->uses.count = 0;
    if (address_operand(instruction) >= 0)
        use_for_access(facts, instruction, opcode);
    else if (is_call(opcode))
        use_for_call(facts, instruction);
    else if (opcode == IR_Fence || opcode == IR_VAArg)
        use_everything(facts);
    operation->memory_count = facts->uses.count;
    operation->memory = arena_copy(facts->objects.body->keep, facts->uses.items, facts->uses.count,
                                   sizeof(MemoryUse));
}
