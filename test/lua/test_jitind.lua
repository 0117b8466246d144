-- Tests the LuaJIT module. Run it with `make test-lua`.
local ffi = require("ffi")
local jitind = require("jitind")

jitind.set_settings({ cache = false, verify = true })

local function text_of(item)
    if type(item) ~= "table" then
        return tostring(item)
    end
    local parts = {}
    for i, part in ipairs(item) do
        parts[i] = text_of(part)
    end
    return "{" .. table.concat(parts, ", ") .. "}"
end

local function check_equal(got, want)
    got = type(got) == "table" and got.to_table and got:to_table() or got
    if text_of(got) ~= text_of(want) then
        error(("got %s, not %s"):format(text_of(got), text_of(want)), 2)
    end
end

local function check_error(text, action, ...)
    local ok, message = pcall(action, ...)
    if ok or not tostring(message):find(text, 1, true) then
        error(("got %s, not an error with '%s'"):format(tostring(message), text), 2)
    end
end

-- A program whose outputs are what `build` returns for one input.
local function compile(dtype, shape, build)
    local g = jitind.graph()
    for i, value in ipairs({ build(g:input("x", dtype, shape), g) }) do
        g:output("y" .. i, value)
    end
    return g:compile()
end

local tests = {}

function tests.operators()
    local program = compile("f32", "n", function(x)
        return (x + 1) * 2 - x / 4, -x ^ 2, x % 3, 10 - x, x * 0.5, x:gt(4)
    end)
    local results = { program({ 4, 8 }) }
    local wanted = { { 9, 16 }, { -16, -64 }, { 1, 2 }, { 6, 2 }, { 2, 4 }, { false, true } }
    for i, want in ipairs(wanted) do
        check_equal(results[i], want)
    end
end

function tests.whole_numbers_are_integer_literals()
    local g = jitind.graph()
    local x = g:input("x", "i32", "2, n")
    check_equal({ (x + 1).dtype, (x + 0.5).dtype, (x + g:real(1)).dtype }, { "i32", "f32", "f32" })
    check_equal({ x.rank, x.shape[1] }, { 2, 2 })
end

function tests.dynamic_sizes()
    local program = compile("f32", "n", function(x)
        local n = x.shape[1]
        return x:slice(0, (n / 2):ceil(), jitind.END, 1), x + n, x:pad({ n % 2, 0 }, "replicate")
    end)
    local tail, shifted, padded = program({ 1, 2, 3 })
    check_equal({ tail:to_table(), shifted:to_table() }, { { 3 }, { 4, 5, 6 } })
    check_equal(padded, { 1, 1, 2, 3 })
    check_equal(program({ 1, 2, 3, 4 }), { 3, 4 })
    assert(program:metrics().launches > 0 and #program:sources() > 0)
    assert(jitind.metrics().launches >= program:metrics().launches)
end

function tests.lists_windows_and_extra_results()
    local program = compile("f32", "2, 4", function(x, g)
        local left, right = x:split(1, 2)
        local columns = x:index({ false, g:constant(jitind.tensor({ 3, 0 }, "i64")) })
        local pooled = x:max_pool({ size = { 2 } })
        return g:concat({ right, left }, 1), columns, pooled, x:max(1)
    end)
    local swapped, columns, pooled, greatest, places = program({ { 1, 9, 3, 4 }, { 5, 6, 8, 7 } })
    check_equal(swapped, { { 3, 4, 1, 9 }, { 8, 7, 5, 6 } })
    check_equal(columns, { { 4, 1 }, { 7, 5 } })
    check_equal(pooled, { { 9, 4 }, { 6, 8 } })
    check_equal({ greatest:to_table(), places:to_table() }, { { 9, 8 }, { 1, 2 } })
end

function tests.every_builder_is_a_method()
    local header = assert(io.open("include/jitind.h")):read("*a")
    local g, count = jitind.graph(), 0
    for name in header:gmatch("\nJI_API ji_%a+ ji_([%w_]+)%(ji_graph %*g,") do
        assert(g[name], name)
        count = count + 1
    end
    assert(count > 150)
end

function tests.wrapped_memory_is_shared()
    local g = jitind.graph()
    local x = g:input("x", "f64", "n")
    g:update(x, x * g:input_scalar("scale", "f64"))
    local memory = ffi.new("double[4]", 1, 2, 3, 4)
    g:compile()(jitind.wrap(memory, "f64", { 2 }, { 2 }), 10)
    check_equal(jitind.wrap(memory, "f64", { 4 }), { 10, 2, 30, 4 })
end

function tests.weights_outlive_their_graph_and_rebind()
    local is_freed = false
    local program = compile("f32", "2", function(x, g)
        local data = ffi.gc(ffi.new("float[2]", 2, 3), function() is_freed = true end)
        return x * g:parameter("w", jitind.wrap(data, "f32", { 2 }))
    end)
    collectgarbage()
    collectgarbage()
    assert(not is_freed)
    check_equal(program({ 1, 2 }), { 2, 6 })
    program:bind("w", { 5, 7 })
    check_equal(program({ 1, 2 }), { 5, 14 })
end

function tests.the_collector_frees_graphs_programs_and_tensors()
    local C, released = jitind.C, 0
    local release = ffi.cast("void (*)(void *)", function() released = released + 1 end)
    local function use()
        local spec = ffi.new("ji_tensor_spec", { dtype = C.JI_F32, release = release })
        spec.struct_size = ffi.sizeof(spec)
        local weight = require("jitind.tensor").adopt(C.ji_tensor_create(spec))
        weight.data[0] = 2
        local program = compile("f32", "1", function(x, g) return x * g:weight("w", weight) end)
        check_equal(program({ 3 }), { 6 })
    end
    use()
    for _ = 1, 4 do
        collectgarbage()
    end
    check_equal(released, 1)
end

function tests.externs()
    local program = compile("f32", "n", function(x, g)
        return g:extern_result(g:extern("reverse", { x + 1 }), "f32", x.shape) * 2
    end)
    program:bind_extern("reverse", function(x, y)
        for i = 1, x.shape[1] do
            y.data[i - 1] = x.data[x.shape[1] - i]
        end
    end)
    for _ = 1, 300 do -- often enough for LuaJIT to compile the loop
        check_equal(program({ 1, 2, 3 }), { 8, 6, 4 })
    end
    local failure = {}
    program:bind_extern("reverse", function() error(failure) end)
    assert(select(2, pcall(program, { 1 })) == failure)
end

function tests.saved_graphs()
    local g = jitind.graph()
    g:output("y", g:input("x", "f32", "n"):cumsum(0))
    check_equal(jitind.graph_from_text(g:to_text()):compile()({ 1, 2, 3 }), { 1, 3, 6 })
end

function tests.safetensors()
    local header = '{"w":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}'
    local path = os.tmpname()
    local file = assert(io.open(path, "wb"))
    file:write(string.char(#header), ("\0"):rep(7), header, "\7\9")
    file:close()
    local tensors = jitind.safetensors(path)
    os.remove(path)
    collectgarbage()
    check_equal(tensors.w, { 7, 9 })
    check_error("io error", jitind.safetensors, path)
end

function tests.errors()
    local g, other = jitind.graph(), jitind.graph()
    local x, y = g:input("x", "f32", "3"), other:input("y", "f32", "n")
    check_error("another graph", g.add, g, x, y)
    check_error("another graph", g.reshape, g, x, y.shape)
    check_error("no member 'f33'", g.cast, g, x, "f33")
    check_error("expected an integer", g.softmax, g, x, 0.5)
    check_error("expected an integer", g.softmax, g, x, 2 ^ 32)
    check_error("not a string", g.add, g, x, "1")
    check_error("differ in length", g.as_strided, g, x, { 1, 2 }, { 1 }, 0)
    check_error("shape error: add(f32[3], f32[4])", g.add, g, x, g:input("z", "f32", "4"))
    check_error("did you mean 'threads'", other.compile, other, { thread = 1 })
    check_error("differ in length", jitind.tensor, { { 1, 2 }, { 3 } })
    other:output("z", y)
    local program = other:compile()
    check_error("has been compiled", other.neg, other, y)
    check_error("type error", program, jitind.tensor({ 1 }, "i8"))
    check_error("argument error", program)
end

function tests.settings()
    jitind.set_settings({ threads = 3 })
    check_equal(jitind.get_setting("threads"), "3")
    jitind.set_settings({ threads = 0 })
end

function tests.expressions_and_overrides()
    local program = compile("f32", "n", function(x, g)
        return x:expression("x * y + z", 2, x), g:expression("x0 > 4", { x }, "bool")
    end)
    local sums, flags = program({ 4, 8 })
    check_equal(sums, { 12, 24 })
    check_equal(flags, { false, true })
    jitind.override("relu", "x + 1")
    program = compile("f32", "n", function(x) return x:relu() end)
    jitind.override("relu", nil)
    check_equal(program({ -3 }), { -2 })
    check_equal(jitind.get_setting("overrides"), "")
    check_error("did you mean 'relu'", jitind.override, "rellu", "x")
end

function tests.custom_ops()
    jitind.custom_op("reverse_and_count", function(x)
        return x, { dtype = "i32", shape = {} }
    end, function(x, reversed, count)
        assert(x.shape[1] > 0, "there is nothing to reverse")
        for i = 0, x.shape[1] - 1 do
            reversed.data[i] = x.data[x.shape[1] - 1 - i]
        end
        count.data[0] = x.shape[1]
    end)
    local program = compile("f32", "n", function(x, g)
        local reversed = g:custom("reverse_and_count", { x * 2 })
        return reversed + reversed:custom_output(1)
    end)
    check_equal(program({ 1, 2, 3 }), { 9, 7, 5 })
    check_equal(program({ 1, 2 }), { 6, 4 })
    check_error("nothing to reverse", program, jitind.zeros({ 0 }))
    local g = jitind.graph()
    check_error("the nearest is", g.custom, g, "reverse", {})
end

local names, failed = {}, 0
for name in pairs(tests) do
    names[#names + 1] = name
end
table.sort(names)
for _, name in ipairs(names) do
    local ok, message = xpcall(tests[name], debug.traceback)
    if not ok then
        failed = failed + 1
        print(("FAIL %s: %s"):format(name, tostring(message)))
    end
end
print(("%d passed, %d failed, 0 skipped"):format(#names - failed, failed))
os.exit(failed == 0 and 0 or 1, true)
