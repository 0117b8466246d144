-- Custom ops whose shape rule and function are in Lua.
local ffi = require("ffi")
local graph = require("jitind.graph")
local library = require("jitind.library")
local program = require("jitind.program")

local C = library.C

local ANY_COUNT = -1

local custom = {}

-- `rule` takes the input values, and returns for each output something with a `dtype` and a
-- `shape`, such as an input. `extern` is as for Program:bind_extern. A second call replaces both.
function custom.register(name, rule, extern)
    if type(name) ~= "string" or type(rule) ~= "function" or type(extern) ~= "function" then
        library.fail("argument", "a custom op takes a name, a shape rule and a function")
    end
    if not graph.rules[name] then
        local op = ffi.new("ji_custom_op", ffi.sizeof("ji_custom_op"), name, ANY_COUNT, ANY_COUNT)
        library.check(C.ji_custom_op_register(op))
    end
    graph.rules[name] = rule
    library.check(C.ji_custom_op_implement(name, "cpu", program.share_extern(extern)))
end

return custom
