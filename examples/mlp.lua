-- A two-layer network that computes exclusive or, compiled once and run at two batch sizes.
-- Run it with `make run-lua`.
local jitind = require("jitind")

local g = jitind.graph()
local x = g:input("x", "f32", "batch, 2")
local hidden = x:linear(g:weight("w1", { { 1, 1 }, { 1, 1 } }), g:weight("b1", { 0, -1 })):relu()
g:output("y", (hidden * g:weight("w2", { 1, -2 })):sum({ -1 }))
local network = g:compile()

for _, batch in ipairs({ { { 0, 0 }, { 0, 1 } }, { { 0, 0 }, { 0, 1 }, { 1, 0 }, { 1, 1 } } }) do
    print(("batch %d:"):format(#batch))
    for i, answer in ipairs(network(batch):to_table()) do
        local a, b = unpack(batch[i])
        print(("  %d xor %d = %g"):format(a, b, answer))
        assert(answer == bit.bxor(a, b))
    end
end
