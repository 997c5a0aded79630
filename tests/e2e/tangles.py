"""Random programs with what csmith's lack: switches, threaded interpreters, calls through pointers
and to libraries, early exits, many live registers, twin functions, and in C++ exceptions through
all of these. They are defined and they end. The argument says how many sets of data to try, so a
run can go where training did not."""
import random

FUNCTIONS, CALL_BUDGET = 12, 1500

PRELUDE = """
typedef unsigned long u64;
typedef unsigned u32;
typedef unsigned short u16;
typedef unsigned char u8;
typedef u64 Routine(u64, u64);
#define APART __attribute__((noinline))
static u64 sum, cells[16];
static u8 bytes[32];
static volatile u32 shared;
static const char *const words[] = {"", "one", "three", "seventeen"};
APART static void note(u64 value) { sum = sum * 31 + value; }
#ifdef __cplusplus
struct Guard { u64 value; ~Guard() { note(value); } };
#define GUARD(name, value) Guard name{value}
#define FAIL(value) throw (u64)(value)
#define TRY try
#define CATCH(to) catch (u64 thrown) { to ^= thrown; }
#else
static void end_guard(u64 *value) { note(*value); }
#define GUARD(name, value) __attribute__((cleanup(end_guard))) u64 name = value
#define FAIL(value) note(value)
#define TRY
#define CATCH(to)
#endif
"""

MAIN = """
#ifndef ROUNDS
#define ROUNDS 150
#endif

int main(int count, char **arguments)
{
    u64 state = 1;
    for (int set = 0; set < arguments[count - 1][0] - '0'; set++)
        for (int round = 0; round < ROUNDS; round++) {
            state = state * 6364136223846793005 + 1442695040888963407;
            u64 a = state >> (20 + 19 * set), b = set == 1 ? (u64)round : state ^ state >> 29;
            %s
        }
    for (int i = 0; i < 32; i++)
        note(cells[i / 2] + bytes[i] + shared);
    __builtin_printf("checksum = %%lx\\n", sum);
}
"""


class Writer:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.costs = {}  # of each function so far, in statements
        self.variables, self.cost, self.names, self.calls = [], 0, 0, True

    def pick(self, *choices):
        return self.chance.choice(choices)

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def variable(self):
        return self.pick(*self.variables)

    def number(self):
        return f"{self.pick(0, 1, 2, 7, 255, 2**31, 2**32 - 1, self.chance.getrandbits(40))}UL"

    def atom(self):
        v = self.variable()
        return self.pick(v, v, v, v, v, self.number(), f"(u64)(u32){v}", f"(u64)(int){v}",
                         f"(u64)(u8){v}", f"cells[{v} & 15]", f"cells[{self.pick(0, 1, 2)}]",
                         f"(u64)bytes[{v} & 31]", f"(u64)constants[{v} & 7]",
                         f"(u64)constants[{self.pick(0, 3)}]")

    def value(self):
        a, b, c = self.atom(), self.atom(), self.atom()
        return self.pick(a, f"({a} + {b})", f"({a} - {b})", f"({a} ^ {b} >> 3)", f"({a} * 9 + {b})",
                         f"({a} * {b} + 1)", f"({a} | {b})", f"({a} << ({b} & 31))",
                         f"({a} / ({b} | 1))", f"({self.condition()} ? {a} : {b})",
                         f"({a} + ({b} < {c}))", f"({a} + shared)")

    def condition(self):
        v, w = self.variable(), self.variable()
        return self.pick(f"({v} & 4)", f"({v} < {w})", f"((int){v} > (int){w})", self.rarely(),
                         f"!{self.rarely()}", f"({v} == {w})", "(a & 1)", "(a & 1)", "(b > 99)")

    def rarely(self):
        return f"({self.variable()} % {self.pick(16, 61, 256)} == 5)"

    def call(self, times):
        callees = [name for name, cost in self.costs.items() if cost * times <= CALL_BUDGET]
        if not callees or not self.calls:
            return self.value()
        some = self.chance.choices(callees, k=self.pick(1, 1, 3))
        self.cost += times * max(self.costs[name] for name in some)
        callee = some[0] if len(some) == 1 else (
            f"({{ static Routine *{self.pick('const', 'volatile')} table[] = "
            f"{{{', '.join(some[:1] * self.pick(2, 14) + some[1:])}}}; "
            f"table[{self.variable()} % (sizeof table / sizeof *table)]; }})")
        # Only variables, since the call may change memory.
        return f"{callee}({self.variable()}, {self.variable()} + {self.number()})"

    def simple(self, times):
        self.cost += times
        v, w = self.variable(), self.variable()
        kind = self.chance.randrange(16)
        if kind < 4:
            return f"{v} += {self.call(times)};"
        if kind == 4 and self.calls:
            return self.pick(f"if {self.rarely()} FAIL({v});", f"note({v});",
                             f"{v} += __builtin_strlen(words[{w} & 3]);")
        return self.pick(f"{v} = {self.value()};", f"{v} += {self.value()};",
                         f"{v} ^= {self.value()};", f"cells[{w} & 15] += {v};",
                         f"bytes[{w} & 31] = {v};", f"shared = {v};",
                         f"if ({self.condition()}) {v} = {w} + {self.number()};",
                         f"if ({self.condition()}) {{ {v} += {w}; {w} ^= 5; }} else {v} -= 3;")

    def switch(self, depth, times):
        count, v = self.pick(5, 8), self.variable()
        cases = "".join(f"case {case}: {self.block(depth + 2, times)} "
                        f"{self.pick('break;', 'break;', '')}\n" for case in range(count))
        index = self.pick(f"{v} % {count + 1}", f"{v} & 7", f"{self.rarely()} ? {v} & 7 : 2")
        return f"switch ({index}) {{\n{cases}}}"

    def loop(self, depth, times):
        i, most = self.name("i"), self.pick(3, 7, 31)
        bound = self.pick(most, f"({self.variable()} & {most})")
        leave = self.pick("", "", f"if {self.rarely()} break;",
                          f"if ({self.condition()}) continue;")
        return (f"for (u32 {i} = 0; {i} < {bound}; {i}++) {{ {self.variable()} += {i}; {leave}\n"
                f"{self.block(depth + 1, times * most)} }}")

    def statement(self, depth, times):
        kind = self.chance.randrange(14) if depth < 2 else None
        if kind == 0:
            return self.switch(depth, times)
        if kind in (1, 2):
            return self.loop(depth, times)
        if kind in (3, 4):
            return (f"if ({self.condition()}) {self.block(depth + 1, times)} else "
                    f"{self.block(depth + 2, times)}")
        if kind == 5:
            return f"if {self.rarely()} return {self.call(times)};"
        if kind == 6 and self.calls:
            return f"TRY {self.block(depth + 1, times)} CATCH({self.variable()})"
        if kind == 7 and self.calls:
            return f"GUARD({self.name('guard')}, {self.variable()}); {self.simple(times)}"
        return self.simple(times)

    def block(self, depth, times):
        count = self.chance.randint(1, max(4 - depth, 1))
        return "{ " + "\n".join(self.statement(depth, times) for _ in range(count)) + " }"

    def interpreter(self, opcode):
        """A wide type of opcode leaves the table of labels with no proved bound."""
        count, length = 6, 24
        code = [self.pick(1, 1, *range(1, count + 1)) for _ in range(length)] + [0]
        step = self.pick("goto *labels[*next++];", "goto dispatch;")
        handlers = "".join(f"op{op}: {self.simple(length // 3)} {step}\n"
                           for op in range(1, count + 1))
        return (f"static const void *const labels[] = "
                f"{{{', '.join(f'&&op{op}' for op in range(count + 1))}}};\n"
                f"static const {opcode} code[] = {{{str(code)[1:-1]}}};\n"
                f"const {opcode} *next = code + (a & 7);\n"
                f"dispatch: goto *labels[*next++];\n{handlers}op0:;")

    def body(self, number):
        """The first few are small leaves."""
        self.calls, self.cost, self.variables = number >= 3, 1, ["a", "b"]
        text = self.pick("", f"if (!{self.rarely()}) return {self.value()};\n",
                         f"if ({self.condition()}) return b;\n")
        for _ in range(self.pick(0, 2, 5, 9) if self.calls else 0):
            text += f"u64 {(name := self.name('v'))} = {self.value()};\n"
            self.variables.append(name)
        if number % 5 == 4:
            text += self.interpreter("u32" if number % 2 else "u8")
        else:
            text += self.block(0 if self.calls else self.pick(1, 3), 1)
        result = " + ".join(f"{v} * {2 * i + 1}" for i, v in enumerate(self.variables))
        return f"{{\n{text}\na = {result};\nreturn {self.pick('a', 'a', self.call(1))};\n}}\n"

    def program(self):
        constants = ", ".join(str(self.chance.getrandbits(16)) for _ in range(8))
        text, uses = f"{PRELUDE}extern const u16 constants[8];\n", []
        for number in range(FUNCTIONS):
            body, names = self.body(number), [f"f{number}", f"twin{number}"][:self.pick(1, 1, 1, 2)]
            for name in names:
                text += f"APART {self.pick('', 'static')} u64 {name}(u64 a, u64 b)\n{body}"
                self.costs[name] = self.cost
                uses.append(f"TRY {{ note({name}(a, b)); }} CATCH(sum)")
            uses.append(f"{{ Routine *volatile first = {names[0]}; note(first == {names[-1]}); }}")
        return f"{text}const u16 constants[8] = {{{constants}}};\n{MAIN % chr(10).join(uses)}"


def tangle(seed):
    """Source that is both C and C++."""
    return Writer(seed).program()
