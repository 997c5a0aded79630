#include "llvm/objects.h"

#include "base/prefixes.h"

enum { MAX_CONSTANT_DEPTH = 16 };

/* Of a pointer that nothing has reached yet, and of one that points nowhere. */
#define NO_OBJECT NO_INDEX

int address_operand(IrValue instruction)
{
    unsigned opcode = value_opcode(instruction);
    if (opcode == IR_Load || opcode == IR_AtomicRMW || opcode == IR_AtomicCmpXchg)
        return 0;
    return opcode == IR_Store ? 1 : -1;
}

/* Whether it points into whatever its pointer operands point into. */
static bool is_derived(IrValue value)
{
    unsigned opcode = value_opcode(value);
    return (opcode == IR_GetElementPtr || opcode == IR_BitCast || opcode == IR_AddrSpaceCast ||
            opcode == IR_PHI || opcode == IR_Select || opcode == IR_Freeze) &&
           is_pointer(value);
}

static uint32_t add_object(Objects *objects, bool is_private)
{
    vec_push(objects->body->scratch, &objects->are_private, is_private);
    return objects->are_private.count - 1;
}

static uint32_t constant_object(Objects *objects, IrValue pointer)
{
    for (int depth = 0; depth < MAX_CONSTANT_DEPTH && is_derived(pointer); depth++)
        pointer = llvm.GetOperand(pointer, 0);
    unsigned kind = llvm.GetValueKind(pointer);
    if (kind == IR_UndefValueValueKind || kind == IR_PoisonValueValueKind)
        return NO_OBJECT;
    if (kind != IR_GlobalVariableValueKind)
        return UNKNOWN_OBJECT;
    if (map_get(&objects->globals, (uintptr_t)pointer) == NO_INDEX)
        map_put(objects->body->scratch, &objects->globals, (uintptr_t)pointer,
                add_object(objects, llvm.IsGlobalConstant(pointer)));
    return map_get(&objects->globals, (uintptr_t)pointer);
}

static uint32_t pointee(Objects *objects, IrValue pointer)
{
    Location location = location_of(objects->body, pointer);
    return location == NO_INDEX ? constant_object(objects, pointer) : objects->pointees[location];
}

uint32_t object_of(Objects *objects, IrValue pointer)
{
    uint32_t object = pointee(objects, pointer);
    return object == NO_OBJECT ? UNKNOWN_OBJECT : object;
}

/* Arguments are the first locations. */
static bool starts_object(const IrBody *body, Location location)
{
    IrValue value = body->values.items[location];
    if (llvm.GetValueKind(value) == IR_ArgumentValueKind)
        return function_attribute(body->function, (int)location + 1, "noalias") ||
               function_attribute(body->function, (int)location + 1, "byval");
    unsigned opcode = value_opcode(value);
    return opcode == IR_Alloca ||
           (is_call(opcode) && call_attribute(value, IR_AttributeReturnIndex, "noalias"));
}

/* A pointer changes at most twice: to an object, and then to an unknown one. */
static void let_point(Objects *objects, Location location, uint32_t object, IndexVec *changed)
{
    uint32_t *old = &objects->pointees[location];
    if (object == NO_OBJECT || *old == object || *old == UNKNOWN_OBJECT)
        return;
    *old = *old == NO_OBJECT ? object : UNKNOWN_OBJECT;
    vec_push(objects->body->scratch, changed, location);
}

static void seed_pointer(Objects *objects, Location location, IndexVec *changed)
{
    IrValue value = objects->body->values.items[location];
    if (!is_derived(value)) {
        bool is_new = starts_object(objects->body, location);
        let_point(objects, location, is_new ? add_object(objects, true) : UNKNOWN_OBJECT, changed);
        return;
    }
    for (int i = 0, count = llvm.GetNumOperands(value); i < count; i++) {
        IrValue operand = llvm.GetOperand(value, i);
        if (is_pointer(operand) && location_of(objects->body, operand) == NO_INDEX)
            let_point(objects, location, constant_object(objects, operand), changed);
    }
}

/* Whether a use leaves no copy of the pointer that would count as unknown. */
static bool keeps_track(Objects *objects, IrValue pointer, IrValue user)
{
    if (is_derived(user))
        return object_of(objects, user) == object_of(objects, pointer);
    unsigned opcode = value_opcode(user);
    if (opcode == IR_Store)
        return llvm.GetOperand(user, 0) != pointer;
    return opcode == IR_Load || opcode == IR_ICmp || opcode == IR_Ret || is_marker(user) ||
           starts_with(intrinsic_name(user), "llvm.mem");
}

static void find_escapes(Objects *objects)
{
    const IrValues *values = &objects->body->values;
    for (Location location = 0; location < values->count; location++) {
        uint32_t object = objects->pointees[location];
        if (object == NO_OBJECT || object == UNKNOWN_OBJECT)
            continue;
        IrValue pointer = values->items[location];
        bool *is_private = &objects->are_private.items[object];
        for (IrUse use = llvm.GetFirstUse(pointer); use && *is_private; use = llvm.GetNextUse(use))
            *is_private = keeps_track(objects, pointer, llvm.GetUser(use));
    }
}

Objects find_objects(IrBody *body)
{
    Objects objects = {.body = body, .pointees = arena_indexes(body->scratch, body->values.count)};
    add_object(&objects, false); /* UNKNOWN_OBJECT */
    add_object(&objects, true);  /* HIDDEN_OBJECT */
    IndexVec changed = {0};
    for (Location location = 0; location < body->values.count; location++)
        if (is_pointer(body->values.items[location]))
            seed_pointer(&objects, location, &changed);
    while (changed.count) {
        Location location = vec_pop(&changed);
        for (IrUse use = llvm.GetFirstUse(body->values.items[location]); use;
             use = llvm.GetNextUse(use))
            if (is_derived(llvm.GetUser(use)))
                let_point(&objects, location_of(body, llvm.GetUser(use)),
                          objects.pointees[location], &changed);
    }
    find_escapes(&objects);
    return objects;
}
