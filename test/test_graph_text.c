/* The saved form of graphs. The op table checks that every op comes through it. */
#include <math.h>

#include "files.h"
#include "ir/graph.h"
#include "support.h"

#define GRAPH(lines) "jitind graph 1\nmain {\n" lines "}\n"

static const char sample[] = GRAPH("  %0 = dim \"n\" [1, 64]\n"
                                   "  $1 = 2 * %0\n"
                                   "  %1 = input \"x\" [f32, false, 2, $1, -1]\n"
                                   "  %2 = constant [f32, 2, 1] 3f800000 c0000000\n"
                                   "  %3 = literal [f64] 0.5\n"
                                   "  %4 = pad(%1, %3) [constant, 0, 1]\n"
                                   "  $2 = %1.shape[1] + 1\n"
                                   "  %5 = reshape(%4) [%0, 2, $2]\n"
                                   "  %6 = clamp(%5, _, %2)\n"
                                   "  %7 = output(%6) \"y\"\n");

static ji_graph *sample_graph(void) {
    ji_graph *g = ji_graph_new();
    ji_size n = ji_dim(g, "n", 1, 64);
    ji_value x = ji_input(g, "x", JI_F32, "2 * n, ?");
    ji_tensor *limits = test_tensor_of(JI_F32, JI_LIST(2, 1), TEST_REALS(1, -2));
    ji_value high = ji_constant(g, limits);
    ji_tensor_free(limits);
    x = ji_pad(g, x, JI_LIST(0, 1), JI_PAD_CONSTANT, ji_real(g, 0.5));
    x = ji_reshape(g, x, JI_LIST(n, 2, ji_size_of(g, x, 1)));
    ji_output(g, "y", ji_clamp(g, x, NULL, high));
    return g;
}

/* Frees the graph. */
static void check_text(ji_graph *g, const char *expected) {
    char *text = g ? ji_graph_to_text(g) : NULL;
    if (!text || strcmp(text, expected) != 0)
        FAIL("got %s\nnot %s", text ? text : ji_last_error(), expected);
    ji_text_free(text);
    ji_graph_free(g);
}

/* Frees the graph, and returns what its text loads as. */
static ji_graph *reloaded(ji_graph *g) {
    CHECK_OK(ji_graph_status(g));
    char *text = ji_graph_to_text(g);
    check_text(ji_graph_from_text(text), text);
    ji_graph_free(g);
    g = ji_graph_from_text(text);
    ji_text_free(text);
    return g;
}

TEST(graph_text_is_stable) {
    check_text(sample_graph(), sample);
    check_text(ji_graph_from_text(sample), sample);
}

TEST(graph_text_may_be_untidy) {
    check_text(ji_graph_from_text("\xef\xbb\xbf# a note\r\n\r\njitind graph 1\r\nmain{\r\n"
                                  "\t%7=input \"#\"[ i8,false,1,2*(1+2) ] # six\r\n}"),
               GRAPH("  %0 = input \"#\" [i8, false, 1, 6]\n"));
}

/* The sample, with each of one character replaced. */
static ji_graph *sample_with(char old, const char *new) {
    char text[8 * sizeof sample];
    char *end = text;
    for (const char *c = sample; *c; c++)
        end = stpcpy(end, *c == old ? new : (char[]){*c, '\0'});
    return ji_graph_from_text(text);
}

TEST(graph_text_takes_any_line_ends_and_blanks) {
    static const char *const ends[] = {"\r\n", "\r", "\r\r\n", " \t\n\n", "\n\xef\xbb\xbf"};
    static const char *const blanks[] = {"  ", "\t", "\xc2\xa0", "\xe2\x80\x8b "};
    for (int32_t i = 0; i < JI_COUNT(ends); i++)
        check_text(sample_with('\n', ends[i]), sample);
    for (int32_t i = 0; i < JI_COUNT(blanks); i++)
        check_text(sample_with(' ', blanks[i]), sample);
    CHECK(!ji_graph_from_text("jitind graph 1\r\nmain {\r\r\n?"));
    CHECK_ERROR(ji_last_status(), JI_ERROR_FORMAT, "line 4:");
}

TEST(graph_text_of_a_later_version_is_called_too_new) {
    CHECK(!ji_graph_from_text("jitind graph 2 with more\nthat this cannot read"));
    CHECK_ERROR(ji_last_status(), JI_ERROR_UNSUPPORTED, "too new: it is in version 2");
}

TEST(graph_text_keeps_every_bit) {
    const double reals[] = {-0.0, 0.1,  5e-324, -INFINITY,
                            NAN,  -NAN, 1e300,  ji_real_of_bits(0x7ff0000000000123)};
    ji_graph *g = ji_graph_new();
    for (int32_t i = 0; i < JI_COUNT(reals); i++) {
        ji_real(g, reals[i]);
        ji_from_size(g, ji_size_real(g, reals[i]));
    }
    ji_int(g, INT64_MIN);
    ji_from_size(g, JI_EXPR_LOWEST);
    g = reloaded(g);
    const ji_value *node = g->nodes.items;
    for (int32_t i = 0; i < JI_COUNT(reals); i++, node += 2) {
        double size = 0;
        CHECK(ji_expr_as_double(&g->exprs, node[1]->attrs[0], &size));
        CHECK_EQUAL(node[0]->bits, ji_bits_of_real(reals[i]));
        CHECK_EQUAL(ji_bits_of_real(size), ji_bits_of_real(reals[i]));
    }
    CHECK_EQUAL(node[0]->bits, INT64_MIN);
    CHECK_EQUAL(node[1]->attrs[0], JI_EXPR_LOWEST);
    ji_graph_free(g);
}

TEST(graph_text_keeps_odd_names_and_untyped_values) {
    const char *name = "a \"b\"\n\\x41 # */ \xc3\xa9\xff";
    ji_graph *g = ji_graph_new();
    ji_value x = ji_input(g, name, JI_ANY_DTYPE, NULL);
    ji_value y = ji_full(g, JI_LIST(ji_dim(g, name, 0, 5)), ji_int(g, 1), JI_I8);
    ji_output(g, name, ji_expand(g, y, JI_LIST(ji_size_of(g, ji_neg(g, x), -1))));
    g = reloaded(g);
    CHECK(!ji_graph_find(g, JI_OP_INPUT, name)->typed);

    ji_arena arena = {0};
    ji_text typed = {.arena = &arena};
    ji_print_graph(&typed, g, true);
    CHECK_CONTAINS(typed.data, "# i8[neg.shape[-1]]");
    char *plain = ji_graph_to_text(g);
    check_text(ji_graph_from_text(typed.data), plain);
    ji_text_free(plain);
    ji_arena_free(&arena);
    ji_graph_free(g);
}

static ji_graph *graph_of_sizes(const char *built_first) {
    ji_graph *g = ji_graph_new();
    ji_input(g, "x", JI_F32, "a, b");
    ji_size_parse(g, built_first);
    ji_from_size(g, ji_size_parse(g, "(a // 3 == b % 5) + min(a // 3, b % 5) * (b % 5 - a // 3)"));
    return g;
}

TEST(graph_text_ignores_the_order_of_building) {
    ji_graph *g = reloaded(graph_of_sizes("a // 3"));
    char *text = ji_graph_to_text(g);
    check_text(graph_of_sizes("b % 5"), text);
    ji_text_free(text);
    ji_graph_free(g);
}

TEST(graph_text_writes_shared_sizes_once) {
    ji_graph *g = ji_graph_new();
    ji_size size = ji_size_div(g, ji_dim(g, "n", 0, 9), 3);
    for (int i = 0; i < 300; i++)
        size = ji_size_mul(g, size, size);
    ji_from_size(g, size);
    g = reloaded(g);
    char *text = ji_graph_to_text(g);
    CHECK(strlen(text) < 10000);
    ji_text_free(text);
    ji_graph_free(g);
}

TEST(graph_text_errors_name_the_line) {
    static const char *const cases[][2] = {
        {"", "line 1: the text ends"},
        {"jitind graph 0\n", "versions start at 1"},
        {"jitind graph 1\nmain {\n", "ends where \"}\" is due"},
        {GRAPH("") "more", "line 4: expected the end of the text"},
        {GRAPH("\n%0 = frob\n"), "line 4: no op is named \"frob\""},
        {GRAPH("%0 = neg(%0)\n"), "label 0 is not defined"},
        {GRAPH("$1 = 1\n$1 = 2\n"), "line 4: label 1 is already defined"},
        {GRAPH("%0 = iota [2]\n%1 = iota [%0]\n"), "only a dim or an item"},
        {GRAPH("%0 = iota [2]\n%1 = add(%0)\n"),
         "line 4: add(i64[2]): the number of operands is 1"},
        {GRAPH("%0 = iota [2]\n%1 = narrow(%0) [0, 1, 2, -2]\n"), "leave axis 0"},
        {GRAPH("%0 = iota [2, 3]\n"), "the number of attributes is 2"},
        {GRAPH("%0 = iota \"name\" [2]\n"), "takes no name"},
        {GRAPH("%0 = dim \"n [0, 1]\n"), "no closing quote"},
        {GRAPH("%0 = input \"x\" [f33, false, 0]\n"), "expected a word such as bool"},
        {GRAPH("%0 = input \"x\" [f32, false, 2, 1]\n"), "rank 2 does not go with 1 sizes"},
        {GRAPH("%0 = literal [bool] 2\n"), "a literal is"},
        {GRAPH("%0 = constant [bool] 02\n"), "00 or 01"},
        {GRAPH("%0 = constant [u8, 1000000000000] 00\n"), "expected 1000000000000 elements"},
        {GRAPH("%0 = constant [u8, 1] 00 01\n"), "expected the end of the line"},
    };
    for (int32_t i = 0; i < JI_COUNT(cases); i++) {
        CHECK(!ji_graph_from_text(cases[i][0]));
        CHECK_ERROR(ji_last_status(), JI_ERROR_FORMAT, cases[i][1]);
    }
}

TEST(graph_text_with_any_typo_loads_or_is_refused) {
    static const char typos[] = "\n \"%$(,]-09_x"; /* whose terminator cuts the text short */
    for (size_t at = 0; at + 1 < sizeof sample; at++) {
        for (size_t i = 0; i < sizeof typos; i++) {
            char text[sizeof sample];
            memcpy(text, sample, sizeof sample);
            text[at] = typos[i];
            ji_graph *g = ji_graph_from_text(text);
            if (g)
                ji_graph_free(reloaded(g));
            else if (!strstr(ji_last_error(), "too new"))
                CHECK_ERROR(ji_last_status(), JI_ERROR_FORMAT, "line ");
        }
    }
}

TEST(graph_files) {
    const char *folder = test_folder();
    const char *path = test_path(folder, "model.graph");
    ji_graph *g = sample_graph();
    CHECK(!ji_graph_load(path));
    CHECK_ERROR(ji_last_status(), JI_ERROR_IO, "model.graph");
    test_write_file(path, "old\0", 4);
    CHECK(!ji_graph_load(path));
    CHECK_ERROR(ji_last_status(), JI_ERROR_FORMAT, "model.graph: the file holds a zero byte");
    CHECK_OK(ji_graph_save(g, path));
    CHECK_ERROR(ji_graph_save(g, folder), JI_ERROR_IO, "not a regular file");
    CHECK_ERROR(ji_graph_save(g, test_path(folder, "none/x")), JI_ERROR_IO, "none/x");
    ji_neg(g, NULL);
    CHECK_ERROR(ji_graph_save(g, path), JI_ERROR_ARGUMENT, "operand 1 is NULL");
    CHECK_EQUAL(test_count_entries(folder), 1);
    check_text(ji_graph_load(path), sample);
    ji_graph_free(g);
}
