-- jitind for LuaJIT: graphs, tensors and programs over the FFI. See docs/lua.md.
local ffi = require("ffi")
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
    C = C,
}

function jitind.get_setting(name)
    return library.take_text(C.ji_settings_get(nil, name))
end

function jitind.set_settings(settings)
    library.apply_settings(nil, settings)
end

return jitind
