-- jitind for LuaJIT: graphs, tensors and programs over the FFI. See docs/lua.md.
local ffi = require("ffi")
local custom = require("jitind.custom")
local graph = require("jitind.graph")
local library = require("jitind.library")
local program = require("jitind.program")
local tensor = require("jitind.tensor")

local C = library.C

local jitind = {
    version = ffi.string(C.ji_version()),
    END = 0x7fffffffffffffffLL, -- as the end of a slice
    graph = graph.new,
    graph_from_text = graph.from_text,
    tensor = tensor.from_table,
    zeros = tensor.zeros,
    wrap = tensor.wrap,
    safetensors = tensor.load,
    metrics = program.metrics,
    custom_op = custom.register,
    C = C,
}

function jitind.get_setting(name)
    return library.take_text(C.ji_settings_get(nil, name))
end

function jitind.set_settings(settings)
    library.apply_settings(nil, settings)
end

-- Has a device compute a C expression in place of an op; nil goes back to the op's own code.
function jitind.override(op, expression, device)
    library.check(C.ji_override(nil, device, op, expression))
end

return jitind
