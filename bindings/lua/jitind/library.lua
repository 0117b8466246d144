-- Loads libjitind with the declarations of jitind.h, and turns its failures into Lua's errors.
local ffi = require("ffi")

local declarations = require("jitind.declarations")
ffi.cdef(declarations)

-- The library that lies beside the declarations is the one that they describe.
local folder = (package.searchpath("jitind.declarations", package.path) or ""):match(".*/")
local C = ffi.load(folder and folder .. "libjitind.so" or "jitind")

local library = { C = C, declarations = declarations }

-- For each enum: its numbers by short name ("reflect"), and those names by number.
library.enums = {}
for enum, body in declarations:gmatch("typedef enum ([%w_]+) (%b{})") do
    local members = {}
    local prefix = "^" .. enum:match("^ji_(%w+)") .. "_"
    for name, number in body:gmatch("JI_([%w_]+) = (%d+)") do
        name = name:lower():gsub(prefix, ""):gsub("^error_", ""):gsub("_dtype$", "")
        members[name], members[tonumber(number)] = tonumber(number), name
    end
    library.enums[enum] = members
end

function library.fail(status, format, ...)
    error(("jitind: %s error: " .. format):format(status, ...), 0)
end

local function fail_as_told()
    local status = library.enums.ji_status[tonumber(C.ji_last_status())]
    library.fail(status, "%s", ffi.string(C.ji_last_error()))
end

function library.check(status)
    if status ~= C.JI_OK then
        fail_as_told()
    end
end

-- Checks a new handle, and has the collector free it.
function library.own(handle, free)
    if handle == nil then
        fail_as_told()
    end
    return ffi.gc(handle, free)
end

function library.take_text(text)
    local copy = ffi.string(library.own(text, C.ji_text_free))
    C.ji_text_free(ffi.gc(text, nil))
    return copy
end

function library.member(enum, name)
    local number = type(name) == "string" and library.enums[enum][name]
    return number or library.fail("argument", "%s has no member '%s'", enum, tostring(name))
end

-- A whole number of at most that many bits. The FFI would silently cut any other.
function library.integer(number, bits)
    local is_boxed = ffi.istype("int64_t", number)
    local is_whole = is_boxed or (type(number) == "number" and number % 1 == 0)
    local limit = is_boxed and bits == 64 and math.huge or 2 ^ (bits - 1)
    if not is_whole or math.abs(tonumber(number)) >= limit then
        library.fail("argument", "expected an integer of %d bits, not %s", bits, tostring(number))
    end
    return number
end

function library.apply_settings(handle, settings)
    for name, value in pairs(settings or {}) do
        library.check(C.ji_settings_set(handle, name, tostring(value)))
    end
end

return library
