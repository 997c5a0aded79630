"""The optimizer's API: its four parts, each refusal and misuse, and the examples."""
import re
from pathlib import Path

import pytest

import interpreters
from harness import TESTS, WORKLOADS, assert_one_line, finish, run, started
from live import children_of, read_line, wait_for_work
from steering import Program, build_tool, find_row, names, steered
from tooling import TOOLS, compile_tool, write_tool

EXAMPLES = TESTS.parent / "examples" / "optimizers"
FORCED = ["--after", "0", "--every", "0.01"]
RARE_ROUND = "head rare join even call after"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return Program(tmp_path_factory.mktemp("steered"))


def numbers(lines):
    return {name: int(number) for name, number in (line.rsplit(" ", 1) for line in lines)}


# ---- The monitor ----

def test_blocks_and_edges_have_their_counts(hone, program):
    blocks = {"walk": 1 / 64, "common": 3 / 4, "rare": 1 / 4, "join": 1, "odd": 1 / 2, "huge": 0}
    edges = {"head, rare": 1 / 4, "head, common": 3 / 4, "after, head": 63 / 64}
    step = "".join(f'SAY("{name} %lu", hone_block_runs(AT({name})));' for name in [*blocks, "head"])
    step += "".join(f'SAY("{name} %lu", hone_edge_runs(EDGE({name})));' for name in edges)
    step += """
        hone_hot_function hot = hone_module_hot_function(program, 0);
        SAY("address %lu", hot.address); SAY("calls %lu", hot.calls);
        SAY("instructions %lu", hot.instructions);
        SAY("past the last %lu", hone_module_hot_function(program, 1000).address);
        SAY("paths %lu", hone_path_runs(hone_block_function(AT(head)), 0))"""
    with steered(hone, program, build_tool([step])) as session:
        said = numbers(session.step())
    for name, share in {**blocks, **edges, "calls": 1 / 64}.items():
        assert said[name] == pytest.approx(share * said["head"], rel=0.05), name
    assert said["address"] == program.symbols["walk"] and said["instructions"] > 20 * said["head"]
    assert said["past the last"] == said["paths"] == 0


def test_paths_show_which_branches_go_together(hone, program):
    step = """
        const hone_function *walk = hone_fetch_function(program, ADDRESS(walk));
        const hone_block *block;
        for (size_t path = 0; hone_path_runs(walk, path); path++) {
            for (size_t i = 0; (block = hone_path_block(walk, path, i)); i++)
                printf("%lu ", hone_block_address(block));
            SAY("%lu", hone_path_runs(walk, path));
        }
        if (hone_path_block(walk, 1000, 0))
            hone_fail("a block past the last path")"""
    with steered(hone, program, build_tool([step], start="hone_count_paths();")) as session:
        said = numbers(session.step())
    name_at = {str(address): name[3:] for name, address in program.symbols.items()
               if name.startswith("at_")}
    paths = {" ".join(name_at.get(each, "walk") for each in path.split()): runs
             for path, runs in said.items()}
    assert list(said.values()) == sorted(said.values(), reverse=True)
    rounds = sum(runs for path, runs in paths.items() if "head" in path)
    for way, share in [("common join odd", 0.5), ("common join even", 0.25),
                       ("rare join even", 0.25), ("rare join odd", 0)]:
        runs = sum(runs for path, runs in paths.items() if way in path)
        assert runs / rounds == pytest.approx(share, abs=0.01), paths


def test_thresholds_give_entries_and_loop_headers_hottest_first(hone, program):
    code = """
        static void report(const char *what, hone_block *head)
        {
            if (is_counted)
                SAY("%s %lu %lu", what, hone_block_address(head), hone_block_runs(head));
        }
        static void low(hone_block *head) { report("low", head); }
        static void high(hone_block *head) { report("high", head); }
        static void never(hone_block *head) { report("never", head); }"""
    start = """hone_on_threshold(1, low); hone_on_threshold(ENOUGH_RUNS / 2, high);
               hone_on_threshold(UINT64_MAX, never);"""
    with steered(hone, program, build_tool([""], code=code, start=start)) as session:
        said = [line.split() for line in session.step()]
    low, high, never = ({int(address): int(runs) for what, address, runs in said if what == kind}
                        for kind in ("low", "high", "never"))
    at = program.symbols
    assert {at["walk"], at["at_head"], at["leaf"]} <= set(low) and at["at_join"] not in low
    assert list(low.values()) == sorted(low.values(), reverse=True) and not never
    assert high == {address: runs for address, runs in low.items() if runs >= 100000}
    assert len(low) + len(high) == len(said), "a head came twice"


def test_timers_ring_no_sooner_than_asked_and_times_grow(hone, program):
    code = """
        #include <time.h>
        static double now(void)
        {
            struct timespec time;
            clock_gettime(CLOCK_MONOTONIC, &time);
            return time.tv_sec + 1e-9 * time.tv_nsec;
        }
        static double start;
        static void ring(void)
        {
            static int rings;
            if (now() - start < 0.05 * ++rings)
                hone_fail("it rang early");
            if (rings >= 3 && hone_program_time() > 0.05 && hone_own_time() > 0)
                SAY("rang");
        }
        static void wake(void) { hone_fail("it rang a day early"); }"""
    start = "start = now(); hone_on_timer(0.05, ring); hone_on_timer(86400, wake);"
    with steered(hone, program, build_tool(code=code, start=start)) as session:
        session.wait_for("^rang$")


def test_a_change_of_phase_is_told(hone, program):
    tool = build_tool(["hone_observe(0.3)"], code='static void tell(void) { SAY("changed"); }',
                      start="hone_on_phase_change(tell);")
    with steered(hone, program, tool) as session:
        session.step()
        # hone may not have seen enough of the first phase yet, so they take turns.
        for tenths in range(300):
            if tenths % 50 == 0:
                print(file=session.process.stdin, flush=True)
            wait_for_work(session.pid, 10)
            if "changed" in session.lines():
                break
        assert "changed" in session.lines()


# ---- The generator ----

def test_code_is_fetched_by_address(hone, program):
    step = """
        hone_block *blocks[4] = {0}, *inner = hone_fetch_block(program, ADDRESS(at_join) + 6);
        SAY("inner %lu", hone_block_address(inner));
        SAY("same %d", inner == AT(join) && hone_block_function(inner) ==
                       hone_fetch_function(program, ADDRESS(at_done)));
        SAY("count %zu", hone_fetch_range(program, ADDRESS(at_after) + 1, ADDRESS(at_seldom) + 1,
                                          blocks, 3));
        for (int i = 0; i < 4; i++)
            SAY("%d %lu", i, blocks[i] ? hone_block_address(blocks[i]) : 0);
        SAY("backward %zu", hone_fetch_range(program, ADDRESS(leaf), ADDRESS(walk), NULL, 0));
        SAY("all %zu", hone_fetch_range(program, 0, UINT64_MAX, NULL, 0));
        SAY("into join %lu", hone_block_address(hone_edge_from(hone_block_edge_in(inner, 1))));
        SAY("header %d", hone_loop_header(hone_block_loop(inner)) == AT(head));
        SAY("%s 1", hone_instruction_callee(hone_block_last(AT(call))))"""
    with steered(hone, program, build_tool([step])) as session:
        said = numbers(session.step())
    at = program.symbols
    assert said.pop("all") > 100 and said.pop("into join") in (at["at_common"], at["at_rare"])
    assert said == {"inner": at["at_join"], "same": 1, "count": 4, "0": at["at_done"],
                    "1": at["leaf"], "2": at["at_usual"], "3": 0, "backward": 0, "header": 1,
                    "leaf": 1}


def test_a_trace_knows_its_size_and_when_it_closes(hone, program):
    step = """
        hone_hot_trace *trace = trace_of("call ( usual ) head rare join even");
        SAY("%d %zu", hone_trace_is_closed(trace), hone_trace_instruction_count(trace));
        SAY("%d", hone_trace_add_edge(trace, EDGE(even, call)) == AT(call));
        SAY("%d %zu", hone_trace_is_closed(trace), hone_trace_instruction_count(trace));
        SAY("%d", hone_trace_is_closed(trace_of("after head rare join even call ( usual )")))"""
    size = 4 + 4 + 3 + 5 + 4 + 2 + 4 + 2
    with steered(hone, program, build_tool([step])) as session:
        assert session.step() == [f"0 {size}", "1", f"1 {size}", "1"]
        assert not session.copy_of("walk"), "nothing was generated"


@pytest.mark.parametrize("passes", ["none", "layout,outline-cold"])
@pytest.mark.parametrize("blocks", [RARE_ROUND, "head rare join odd call after done",
                                    "walk head common join even call after head rare"])
def test_a_trace_lies_in_a_row_and_is_entered_at_its_head(hone, program, blocks, passes):
    tool = build_tool([f'hone_generate(trace_of("{blocks}"), "{passes}")'])
    with steered(hone, program, tool) as session:
        session.step()
        code = session.new_code()
        wait_for_work(session.pid, 2)
    row = find_row(code, blocks)
    inside = range(row[0].address + 1, row[-1].address + 1)
    assert not [each for each in code if each.target in inside]
    assert names(code).startswith(blocks if blocks.startswith("walk") else f"walk {blocks}")


def test_a_side_exit_leads_to_the_trace_that_starts_there(hone, program):
    first, second = "head common join odd call after", "rare join even call after"
    tool = build_tool([f'hone_generate(trace_of("{first} head"), "layout");'
                       f'hone_generate(trace_of("{second}"), "layout")'])
    with steered(hone, program, tool) as session:
        session.step()
        code = session.new_code()
    side_exit = next(each for each in find_row(code, first) if each.target)
    assert side_exit.target == find_row(code, second)[0].address


def test_traces_add_up_and_replace_those_with_their_head(hone, program):
    steps = [f'hone_generate(trace_of("{blocks}"), "none")'
             for blocks in ("head common join odd", "leaf seldom", RARE_ROUND)]
    with steered(hone, program, build_tool(steps)) as session:
        session.step()
        assert not session.copy_of("leaf")
        session.step()
        find_row(session.new_code(), "head common join odd")
        session.step()
        find_row(session.new_code("leaf"), "leaf seldom")
        find_row(session.new_code(), RARE_ROUND)
        assert names(session.new_code()).count("head") == 1


@pytest.mark.parametrize("passes", ["inline-calls,layout", "layout"])
def test_a_followed_call_is_inlined_or_else_goes_to_a_trace(hone, program, passes):
    blocks = "head common join odd call"
    tool = build_tool([f'hone_generate(trace_of("{blocks} ( usual )"), "{passes}")'])
    with steered(hone, program, tool) as session:
        session.step()
        code, leaf = session.new_code(), session.copy_of("leaf")
        find_row(session.new_code("leaf"), "leaf usual")
        wait_for_work(session.pid, 2)
    inlines = "inline" in passes
    row = find_row(code, blocks + (" leaf usual after" if inlines else " after"))
    assert [each.target for each in row if "call" in each.text] == ([] if inlines else [leaf])


def test_a_trace_goes_through_tail_calls_and_switches(hone, program):
    blocks = "tail ( ( seldom ) first_case second_case return"
    tool = build_tool([f'hone_generate(trace_of("{blocks}"), "none")',
                       f'hone_generate(trace_of("{blocks}"), "all")'])
    with steered(hone, program, tool) as session:
        session.step()
        find_row(session.new_code("awkward"), "tail switch")
        find_row(session.new_code("awkward"), "first_case second_case return")
        find_row(session.new_code("leaf"), "leaf seldom")
        assert session.copy_of("forwarder")
        session.step()
        wait_for_work(session.pid, 2)


def test_only_its_traces_are_hot_unless_a_function_is_generated_whole(hone, program):
    code = """
        static void look(hone_function *function)
        {
            const hone_block *block;
            for (size_t i = 0; (block = hone_function_block(function, i)); i++)
                if (hone_block_address(block) == ADDRESS(at_common))
                    SAY("%s", hone_block_runs(block) ? "hot" : "cold");
        }"""
    tool = build_tool([f'hone_generate(trace_of("{RARE_ROUND}"), "look,layout")',
                       'hone_generate_function(program, ADDRESS(at_odd), "look,layout")'],
                      code=code, start='hone_on_code(patch_in); hone_add_pass("look", "", look);')
    with steered(hone, program, tool) as session:
        for heat in ("cold", "hot"):
            assert session.step() == [heat]
            find_row(session.new_code(), RARE_ROUND)


OVERREACHING = """
    static bool go_round(hone_hot_trace *trace, hone_block *block)
    {
        while (block) /* First edges lead round walk's loop. */
            block = hone_trace_add_edge(trace, hone_block_edge_out(block, 0));
        return false;
    }
    static bool go_down(hone_hot_trace *trace)
    {
        while (hone_trace_follow_call(trace))
            continue;
        return false;
    }
    static bool pass_mark(void)
    {
        hone_function *marked = hone_fetch_function(program, ADDRESS(marked));
        hone_block *block;
        hone_edge *edge;
        for (size_t i = 0; (block = hone_function_block(marked, i)); i++)
            for (size_t j = 0; (edge = hone_block_edge_out(block, j)); j++)
                if (!hone_trace_add_edge(hone_trace_start(block), edge))
                    return false;
        return true;
    }
    static bool repeat_much(void)
    {
        hone_function *forked = hone_fetch_function(program, ADDRESS(forked));
        bool is_accepted = true;
        for (size_t i = 0; is_accepted && i < 50; i++) {
            hone_block *block = hone_function_block(forked, i);
            hone_hot_trace *trace = hone_trace_start(block);
            while (hone_block_edge_out(block, 0))
                block = hone_trace_add_edge(trace, hone_block_edge_out(block, 0));
            is_accepted = hone_generate(trace, NULL);
        }
        hone_flush();
        return is_accepted;
    }"""

REFUSALS = [
    ("hone_fetch_block(program, 1)", "no function of steered holds the address 0x1"),
    ("hone_fetch_function(program, UINT64_MAX)", "no function of steered holds"),
    ("hone_generate_function(program, 1, NULL)", "no function of steered holds"),
    ("AT(inside_unmoved)", "unmoved stays in place: it "),
    ("hone_generate_function(program, ADDRESS(unmoved), NULL)", "unmoved stays in place: it "),
    ("hone_fetch_block(program, hone_instruction_target(hone_block_last(AT(import))))",
     "stays in place: it is a stub"),
    ('hone_generate_function(program, ADDRESS(walk), "frobnicate")', "no pass 'frobnicate'"),
    ('hone_generate(trace_of("head"), "layout,frobnicate")', "no pass 'frobnicate'"),
    ('hone_generate(trace_of("head"), "")', "names no pass"),
    ('hone_trace_add_edge(trace_of("head rare"), EDGE(head, common))', "but the trace's last is"),
    ('hone_trace_add_edge(trace_of("head"), EDGE(leaf, usual))', "but the trace's last is"),
    (f'hone_trace_add_edge(trace_of("{RARE_ROUND} head"), EDGE(head, rare))', "is closed"),
    (f'hone_trace_follow_call(trace_of("{RARE_ROUND} head"))', "the trace is closed"),
    (f'hone_trace_follow_return(trace_of("{RARE_ROUND} head"))', "the trace is closed"),
    ('hone_trace_add_edge(trace_of("second_case"), hone_block_edge_out(AT(second_case), 0))',
     "leaves awkward"),
    ('hone_trace_follow_call(trace_of("head"))', "does not end with a call"),
    ('hone_trace_follow_call(trace_of("awkward"))', "it goes through a pointer"),
    ('hone_trace_follow_call(trace_of("import"))', "it goes to an import"),
    ('hone_trace_follow_call(trace_of("unmoved"))', "unmoved stays in place: it "),
    ('hone_trace_follow_call(trace_of("again"))', "it is recursive"),
    ('hone_trace_follow_call(trace_of("recursion ( again"))', "it is recursive"),
    ('hone_trace_follow_return(trace_of("call ("))', "does not end with a return"),
    ('hone_trace_follow_return(trace_of("leaf usual"))', "has followed no call"),
    ('hone_trace_follow_return(trace_of("forwarder ( usual"))', "has followed no call"),
    ("hone_trace_start(AT(too_long))", "at most 4096 instructions"),
    ('hone_trace_add_edge(trace_of("huge"), EDGE(huge, too_long))', "at most 4096 instructions"),
    ("pass_mark()", "has a mark's site, and can only be a trace's head"),
    ('go_round(trace_of("walk"), AT(walk))', "at most 256 blocks"),
    ("go_down(hone_trace_start(hone_fetch_block(program, ADDRESS(deep0))))", "at most 16 deep"),
]


def test_each_invalid_request_is_refused_and_changes_nothing(hone, program):
    steps = ["".join(f"TRY({call});" for call, _ in REFUSALS), "TRY(repeat_much())", """
        hone_hot_trace *trace = trace_of("head rare");
        hone_trace_add_edge(trace, EDGE(head, common));
        hone_trace_follow_call(trace);
        hone_trace_follow_return(trace);
        hone_trace_add_edge(trace, EDGE(rare, join));
        hone_generate(trace, "none")"""]
    with steered(hone, program, build_tool(steps, code=OVERREACHING)) as session:
        said = session.step()
        assert len(said) == len(REFUSALS)
        for line, (call, reason) in zip(said, REFUSALS):
            assert reason in line, call
        assert session.step() == ["the traces of forked would repeat over 65536 instructions"]
        session.step()
        find_row(session.new_code(), "head rare join")
    assert session.summary()["new codes"] == 1


# ---- The optimizer ----

SUBTRACTING = """
    static void subtract(hone_function *function)
    {
        const hone_block *block;
        SAY("pass over %s", hone_function_name(function));
        for (size_t i = 0; (block = hone_function_block(function, i)); i++)
            for (size_t j = 0; j < hone_block_instruction_count(block); j++) {
                const hone_instruction *each = hone_block_instruction(block, j);
                hone_operand operands[] = {hone_instruction_operand(each, 0),
                                           hone_operand_immediate(-0x7a7a7a04)};
                if (hone_block_runs(block) && hone_instruction_operand(each, 1).value == 0x7a7a7a04)
                    hone_replace_instruction(each, hone_encode("sub", 2, operands));
            }
    }"""


def test_an_own_pass_edits_a_trace(hone, program):
    steps = [f'hone_generate(trace_of("{RARE_ROUND}"), {passes})' for passes in ("NULL", '"none"')]
    tool = build_tool(steps, code=SUBTRACTING,
                      start='hone_on_code(patch_in); hone_add_pass("subtract", "", subtract);')
    with steered(hone, program, tool) as session:
        assert session.step() == ["pass over walk"]
        code = session.new_code()
        wait_for_work(session.pid, 2)
        assert any(each.text.startswith("sub") for each in find_row(code, "head rare even"))
        assert "join" in names(code), "the block that is off the trace stays as it was"
        assert session.step() == []
        find_row(session.new_code(), RARE_ROUND)


@pytest.mark.parametrize("what", [f'hone_generate(trace_of("{RARE_ROUND} head")',
                                  "hone_generate_function(program, ADDRESS(walk)"],
                         ids=["trace", "function"])
def test_each_standard_pass_runs_online(hone, program, what):
    passes = re.findall(r"^\W+([a-z]+(?:-[a-z]+)+|peepholes) ",
                        hone("optimize", "--list-passes", "--passes", "all").stdout, re.M)
    assert {"unroll-loops", "inline-calls", "peepholes"} <= set(passes)
    steps = [f'TRY({what}, "{each}")); hone_generate_function(program, ADDRESS(leaf), NULL)'
             for each in passes]
    with steered(hone, program, build_tool(steps)) as session:
        for each in passes:
            assert session.step() == ["accepted"], each
            assert session.copy_of("walk"), each
            if each == "inline-calls":
                find_row(session.new_code(), "call leaf")
            wait_for_work(session.pid, 1)


# ---- The cache manager ----

def test_code_runs_from_its_patch_to_its_unpatch_and_never_after_a_flush(hone, program):
    generate = "hone_generate_function(program, ADDRESS(walk), NULL)"
    describe = """hone_code_facts facts = hone_code_describe(hone_code_at(0));
                  SAY("%zu %d %d %d %d", facts.function_count, facts.bytes > 0, facts.is_retired,
                      hone_patched_code() == hone_code_at(0), hone_code_at(1) != NULL)"""
    steps = [generate, f"TRY(hone_patch(latest)); {describe}", f"hone_unpatch(); {describe}",
             generate, f"hone_patch(latest); {describe}",
             f"hone_flush(); {describe}; TRY(hone_patch(latest)); TRY(hone_try(latest, 1, NULL))",
             "hone_generate_function(program, ADDRESS(leaf), NULL)",
             'hone_patch(latest); SAY("%d", hone_cache_is_full())']
    with steered(hone, program, build_tool(steps, start="")) as session:
        session.step()
        assert not session.copy_of("walk")
        assert session.step() == ["accepted", "1 1 0 1 0"]
        copy = session.copy_of("walk")
        assert copy
        assert session.step() == ["1 1 0 0 0"] and not session.copy_of("walk")
        session.step()
        assert session.step() == ["1 1 0 1 0"] and session.copy_of("walk") == copy
        assert session.step() == ["1 1 1 0 0", *["the code has been retired by hone_flush"] * 2]
        assert not session.copy_of("walk")
        session.step()
        assert session.step() == ["0"] and session.copy_of("leaf") and not session.copy_of("walk")
    assert session.summary()["reused"] == 1


def test_a_trial_reports_and_leaves_the_patches_as_they_were(hone, program):
    code = """
        static void judge(hone_code *code)
        {
            hone_code_facts facts = hone_code_describe(code);
            SAY("tried %d %d %d", code == latest, facts.fit >= 0 && facts.fit <= 1,
                facts.least_gain <= facts.gain && facts.gain <= facts.most_gain);
        }"""
    steps = ["hone_generate_function(program, ADDRESS(walk), NULL)",
             "TRY(hone_try(latest, 0.05, judge)); TRY(hone_try(latest, 0.05, judge))",
             "hone_patch(latest); hone_try(latest, 0.01, NULL)"]
    with steered(hone, program, build_tool(steps, code=code, start="")) as session:
        session.step()
        assert session.step() == ["accepted", "a trial has been asked for already", "tried 1 1 1"]
        assert not session.copy_of("walk")
        assert session.step() == [] and session.copy_of("walk")
    assert session.summary()["trials"] == 2


PLACED = ["walk", "leaf", "awkward", "recursive"]
GENERATE_PLACED = "".join(f"hone_generate_function(program, ADDRESS({each}), NULL);"
                          for each in PLACED)


def test_functions_lie_in_the_order_that_is_asked_for(hone, program):
    code = """
        static int direction;
        static int compare(const void *a, const void *b)
        {
            return ((hone_piece *)a)->address < ((hone_piece *)b)->address ? -direction : direction;
        }
        static void place(hone_module *module, hone_piece *pieces, size_t count)
        {
            for (size_t i = 0; i < count; i++)
                if (pieces[i].address == ADDRESS(walk))
                    SAY("%s %zu %d", hone_module_name(module), count, pieces[i].hot_bytes > 50 &&
                        pieces[i].calls && pieces[i].instructions > 64 * pieces[i].calls);
            qsort(pieces, count, sizeof *pieces, compare);
        }"""
    tool = build_tool([f"direction = {each}; {GENERATE_PLACED}" for each in (1, -1)], code=code,
                      start="hone_on_code(patch_in); hone_on_placement(place);")
    with steered(hone, program, tool) as session:
        for order in (PLACED, PLACED[::-1]):
            assert session.step() == ["steered 4 1"]
            assert sorted(PLACED, key=session.copy_of) == order


def test_an_order_that_loses_a_piece_is_refused(hone, program):
    code = """
        static uint64_t wrong;
        static void place(hone_module *module, hone_piece *pieces, size_t count)
        {
            pieces[0].address = wrong ? wrong : pieces[1].address;
        }"""
    steps = [f"wrong = {each}; {GENERATE_PLACED}" for each in (0, 1, "ADDRESS(huge)")]
    tool = build_tool(steps, code=code, start="hone_on_code(patch_in); hone_on_placement(place);")
    with steered(hone, program, tool) as session:
        for _ in steps:
            session.begin_step()
            session.wait_for("^done")
            assert all(map(session.copy_of, PLACED))
    assert sum("is refused: it has to keep each piece, once" in line
               for line in session.lines()) == len(steps)


# ---- One part at a time ----

ALONE = r"""
#include <string.h>
static unsigned part;
static hone_code *made;
static void tick(void)
{
    if (made) { /* So hone has done all that this code led to. */
        printf("made %zu\n", hone_code_describe(made).function_count);
        fflush(stdout);
    } else if (part == HONE_MONITOR) {
        hone_observe(0.02);
    }
}
static void generate(hone_module *module)
{
    hone_generate_function(module, hone_module_find_symbol(module, "leaf").address, NULL);
}
static void note(hone_code *code)
{
    if (part == HONE_GENERATOR || hone_code_describe(code).function_count > 1)
        made = code;
    if (part == HONE_CACHE_MANAGER)
        hone_patch(code);
}
static void look(hone_function *function)
{
    if (strcmp(hone_function_name(function), "walk") == 0)
        printf("blocks %zu\n", hone_function_block_count(function));
}
HONE_TOOL("alone", "replaces one part")
{
    hone_start_optimizer(part = hone_option_number("part", 0, "which"));
    hone_on_timer(0.002, tick);
    hone_on_code(note);
    if (part == HONE_GENERATOR)
        hone_on_counts(generate);
    if (part == HONE_OPTIMIZER)
        hone_add_pass("look", "counts blocks", look);
}"""


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    return compile_tool(folder / "alone.so", write_tool(folder / "alone", ALONE))


def run_alone(hone, program, alone, part, *flags, until="^made"):
    with steered(hone, program, alone, "--tool-option", f"part={part}", *flags) as session:
        line = session.wait_for(until)[-1]
    return int(line.split()[1]), session.summary()


def test_the_monitor_alone(hone, program, alone):
    functions, summary = run_alone(hone, program, alone, 1, "--after", "1000")
    assert functions > 1 and summary["trials"] == summary["new codes"] + summary["reused"]


def test_the_generator_alone(hone, program, alone):
    functions, summary = run_alone(hone, program, alone, 2, *FORCED)
    assert functions == 1 and summary["trials"] > 0


def test_the_optimizer_alone_starts_with_no_passes(hone, program, alone):
    blocks, _ = run_alone(hone, program, alone, 4, *FORCED, until="^blocks")
    assert blocks in (10, 11), "walk's own, and perhaps an entry for its loop"


def test_the_cache_manager_alone(hone, program, alone):
    functions, summary = run_alone(hone, program, alone, 8, *FORCED)
    assert functions > 1 and summary["trials"] == 0 and summary["patched in"] > 0


# ---- Beside instrumentation ----

def test_instrumented_functions_keep_their_insertions(hone, program):
    code = """
        static hone_counter *calls;
        static void instrument(hone_function *function)
        {
            if (hone_function_has_name(function, "forwarder"))
                hone_count(hone_at_function_entry(function), calls, 1);
        }
        static void report(void) { SAY("calls %lu", hone_counter_total(calls)); }"""
    start = """calls = hone_counter_new(); hone_on_function(instrument); hone_on_exit(report);
               hone_on_code(patch_in);"""
    steps = ["""TRY(hone_generate_function(program, ADDRESS(forwarder), NULL));
                TRY(AT(forwarder));
                TRY(hone_trace_follow_call(trace_of("tail")));""" + GENERATE_PLACED,
             "hone_try(latest, 0.02, NULL); hone_observe(0.02)", "hone_flush()"]
    tool = build_tool(steps, code=code, start=start, parts="ALL_PARTS & ~HONE_OPTIMIZER")
    with steered(hone, program, tool) as session:
        assert session.step() == ["forwarder stays in place: it has the tool's insertions"] * 3
        assert all(map(session.copy_of, PLACED))
        wait_for_work(session.pid, 2)
        session.step()
        session.step()
        assert session.copy_of("forwarder") and not session.copy_of("walk")
    assert f"calls {session.awkward_calls}" in session.lines()


# ---- Misuses ----

STALE = "is stale: it lasts only until its callback returns"
IN_CALLBACK = "it belongs in a callback of the optimizer's"

# What a second step does, after the first has kept some handles; and a part of the message.
MISUSES = [
    ("hone_block_runs(block)", f"hone_block {STALE}"),
    ("AT(head); hone_trace_start(block)", f"hone_block {STALE}"),
    ("hone_path_runs(function, 0)", f"hone_function {STALE}"),
    ('trace_of("head"); hone_generate(trace, NULL)', f"hone_hot_trace {STALE}"),
    ("hone_trace_start(NULL)", "the hone_block is NULL"),
    ("hone_trace_start((void *)EDGE(head, rare))", "a hone_edge instead of a hone_block"),
    ('hone_trace_add_edge(trace_of("head"), NULL)', "the hone_edge is NULL"),
    ("hone_trace_follow_call(NULL)", "the hone_hot_trace is NULL"),
    ("hone_trace_is_closed((void *)AT(head))", "is no hone_hot_trace"),
    ('hone_block_runs((void *)trace_of("head"))', "is no hone_block"),
    ("hone_fetch_block(NULL, 0)", "the hone_module is NULL"),
    ("hone_fetch_range(program, 0, 1, NULL, 1)", "the array is NULL"),
    ("hone_patch(NULL)", "the hone_code is NULL"),
    ("hone_code_describe((void *)program)", "is no hone_code"),
    ("hone_observe(-1)", "-1 is no number of seconds"),
    ("hone_on_timer(1, tick)", "it belongs in the tool's start"),
    ("hone_count_paths()", "it belongs in the tool's start"),
    ("hone_delete_instruction(hone_block_last(AT(rare)))", "pass"),
    ("hone_count(hone_at_block(AT(head)), counter, 1)", "callback for code"),
    ('hone_generate_function(program, ADDRESS(walk), "fetch")', IN_CALLBACK),
    ('hone_generate_function(program, ADDRESS(walk), "paths-of")', "optimizer has fetched"),
    *((f"in_placement = {number}; hone_generate_function(program, ADDRESS(walk), \"none\")",
       "cannot change code that is being built") for number in (1, 2, 3)),
]


@pytest.fixture(scope="module")
def misusing(tmp_path_factory):
    code = """
        static hone_block *block;
        static hone_function *function;
        static hone_hot_trace *trace;
        static hone_counter *counter;
        static uint64_t misuse, in_placement;
        static void place(hone_module *module, hone_piece *pieces, size_t count)
        {
            if (in_placement == 1) hone_flush();
            if (in_placement == 2) hone_generate(trace_of("head"), NULL);
            if (in_placement == 3) hone_generate_function(module, ADDRESS(leaf), NULL);
        }
        static void fetch(hone_function *f) { hone_fetch_block(program, 0); }
        static void paths_of(hone_function *f) { hone_path_runs(f, 0); }"""
    start = """misuse = hone_option_number("misuse", 0, ""); counter = hone_counter_new();
               hone_on_placement(place);
               hone_add_pass("fetch", "", fetch); hone_add_pass("paths-of", "", paths_of);"""
    cases = "".join(f"case {i}: {call}; break;\n" for i, (call, _) in enumerate(MISUSES))
    steps = ['function = hone_block_function(block = AT(head)); trace = trace_of("head")',
             f"switch (misuse) {{ {cases} }}"]
    return build_tool(steps, code=code, start=start,
                      output=tmp_path_factory.mktemp("misuses") / "steps.so")


@pytest.mark.parametrize("number", range(len(MISUSES)))
def test_a_misuse_ends_the_tool_and_not_the_program(hone, program, misusing, number):
    with steered(hone, program, misusing, "--tool-option", f"misuse={number}", status=1) as session:
        session.step()
        session.begin_step()
        assert MISUSES[number][1] in session.wait_for("^hone: |^done")[-1]
        wait_for_work(session.pid, 1)


@pytest.mark.parametrize("start, message", [
    ("hone_start_optimizer(16)", "0x10 names no parts"),
    ("hone_start_optimizer(0); hone_start_optimizer(0)", "has been started already"),
    ("hone_on_threshold(1, NULL)", "the callback is NULL"),
    ("hone_on_timer(0.0 / 0.0, abort)", "is no number of seconds"),
    ("hone_on_timer(1, abort)", "does not call hone_start_optimizer"),
    ("hone_observe(1)", IN_CALLBACK),
    ("hone_flush()", IN_CALLBACK),
    ("hone_trace_start(NULL)", IN_CALLBACK),
])
def test_a_misuse_in_the_start_runs_nothing(hone, start, message):
    tool = write_tool("early", f'HONE_TOOL("early", "") {{ {start}; }}')
    assert_one_line(hone("run", "--tool", tool, "--", "touch", "ran", status=None), message)
    assert not Path("ran").exists()


# ---- The examples ----

def with_example(name, start):
    """The example's generator or placement, under the steps' monitor and cache manager."""
    return dict(code=f"""
        #undef HONE_TOOL
        #define HONE_TOOL(name, summary) static void unused(void)
        #include "{EXAMPLES / name}"
        #undef HONE_TOOL
        #define HONE_TOOL(name, summary) static void start(void); \\
            const hone_tool_definition hone_tool = {{HONE_API_VERSION, name, summary, start}}; \\
            static void start(void)
        """, start=f"hone_on_code(patch_in); {start}")


def test_hottest_edge_stops_where_the_path_becomes_unlikely(hone, program):
    tool = build_tool(["make_trace(AT(head)); make_trace(AT(call))"],
                      **with_example("hottest_edge.c", ""))
    with steered(hone, program, tool) as session:
        session.step()
        code = session.new_code()
    assert names(code).startswith("walk head common join call after head common join ")


def test_next_tail_takes_only_paths_that_ran(hone, program):
    tool = build_tool(["select_traces(hone_block_function(AT(head)))"],
                      **with_example("next_tail.c", "hone_count_paths();"))
    with steered(hone, program, tool) as session:
        session.step()
        code = session.new_code()
        assert session.copy_of("leaf"), "it follows calls"
    find_row(code, "walk head rare join even call after")


def test_placement_puts_the_densest_function_first(hone, program):
    tool = build_tool([GENERATE_PLACED], **with_example(
        "placement.c", "core_bytes = 1; hone_on_placement(put_core_first);"))
    with steered(hone, program, tool) as session:
        session.step()
        assert min(PLACED, key=session.copy_of) in ("walk", "leaf")


REPEATING_LUA = """
ROUNDS, show = 3, print
function print(text) result = text end
dofile("%s")
local first = result
show("ready") io.stdout:flush()
repeat dofile("%s") assert(result == first) until io.open("stop")
show(first)
"""

REPEATING_PYTHON = """
import contextlib, io, os, runpy
def result():
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path("%s")
    return output.getvalue()
first = result()
print("ready", flush=True)
while not os.path.exists("stop"):
    assert result() == first
print(first)
"""


@pytest.fixture(scope="module")
def lua(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lua")
    script = WORKLOADS / "inputs" / "mixed.lua"
    (folder / "repeat.lua").write_text(REPEATING_LUA % (script, script))
    return [interpreters.build_lua(folder / "lua"), folder / "repeat.lua", 1]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    script = interpreters.python_script(tmp_path_factory.mktemp("python") / "mixed.py", 100)
    return [interpreters.PYTHON, "-c", REPEATING_PYTHON % script, 1]


@pytest.mark.parametrize("tool, interpreter", [
    pytest.param(path, interpreter, id=f"{path.stem}-{interpreter}",
                 marks=[] if (path.stem, interpreter) == ("next_tail", "lua") else pytest.mark.long)
    for path in [*sorted(EXAMPLES.glob("*.c")), TOOLS / "random_traces.c"]
    for interpreter in ("lua", "python")])
def test_examples_and_random_traces_on_an_interpreter(hone, request, tool, interpreter):
    command, environment = request.getfixturevalue(interpreter), interpreters.PYTHON_ENVIRONMENT
    stop = Path("stop")
    stop.touch()
    expected = run(*command, env=environment).stdout
    for seconds in (1, 4, 16, 64):  # On a busy machine hone needs more of them.
        stop.unlink()
        with started(hone.path, "run", *FORCED, "--verify", "--tool", tool, "--",
                     *command, env=environment) as process:
            first_line = read_line(process.stdout)
            (pid,) = children_of(process.pid)
            for _ in range(seconds):
                wait_for_work(pid, 100)
            stop.touch()
            result = finish(process)
        assert first_line + result.stdout == expected and "fault" not in result.stderr
        if re.search(r"(trials|patched in): [1-9]", result.stderr):
            return
    pytest.fail(result.stderr)
