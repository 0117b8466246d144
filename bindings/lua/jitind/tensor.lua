-- Tensors, to and from nested tables and over the FFI's memory.
local ffi = require("ffi")
local library = require("jitind.library")

local C = library.C

-- The FFI has no 16-bit floats, so those tensors pass through Lua unread.
local element_types = { bool = "bool", f32 = "float", f64 = "double" }
for _, bits in ipairs({ 8, 16, 32, 64 }) do
    element_types["i" .. bits] = "int" .. bits .. "_t"
    element_types["u" .. bits] = "uint" .. bits .. "_t"
end

local pointer_types = {}
for dtype, element in pairs(element_types) do
    pointer_types[dtype] = ffi.typeof(element .. " *")
end

local tensor = {}
local Tensor = {}
Tensor.__index = Tensor

local function to_list(sizes, count)
    local list = {}
    for i = 1, count do
        list[i] = tonumber(sizes[i - 1])
    end
    return list
end

local function to_sizes(list)
    local sizes = ffi.new("int64_t[?]", #list)
    for i, size in ipairs(list) do
        sizes[i - 1] = library.integer(size, 64)
    end
    return sizes
end

-- Takes over a reference. `owner` is whatever must live as long as the memory is in use.
function tensor.adopt(handle, owner)
    handle = library.own(handle, C.ji_tensor_free)
    local dtype = ffi.string(C.ji_dtype_name(C.ji_tensor_dtype(handle)))
    local rank = C.ji_tensor_rank(handle)
    return setmetatable({
        handle = handle,
        owner = owner,
        dtype = dtype,
        shape = to_list(C.ji_tensor_shape(handle), rank),
        strides = to_list(C.ji_tensor_strides(handle), rank),
        data = ffi.cast(pointer_types[dtype] or "void *", C.ji_tensor_data(handle)),
    }, Tensor)
end

function tensor.zeros(shape, dtype)
    local number = library.member("ji_dtype", dtype or "f32")
    return tensor.adopt(C.ji_tensor_new(number, #shape, to_sizes(shape)))
end

-- A tensor over an FFI array or pointer, without a copy. It keeps `data` from being collected.
function tensor.wrap(data, dtype, shape, strides)
    if strides and #strides ~= #shape then
        library.fail("argument", "%d strides do not go with %d sizes", #strides, #shape)
    end
    local number = library.member("ji_dtype", dtype)
    local steps = strides and to_sizes(strides)
    return tensor.adopt(C.ji_tensor_wrap(data, number, #shape, to_sizes(shape), steps), data)
end

local function check_readable(self)
    if not pointer_types[self.dtype] then
        library.fail("type", "Lua cannot read or write %s: cast it in the graph", self.dtype)
    end
end

local function fill(self, item, axis, offset)
    local size = self.shape[axis]
    if (type(item) == "table" and #item or nil) ~= size then
        library.fail("shape", "the rows of a table differ in length or depth")
    elseif not size then
        self.data[offset] = item
    end
    for i = 1, size or 0 do
        fill(self, item[i], axis + 1, offset + (i - 1) * self.strides[axis])
    end
end

-- A copy of a number, or of nested tables of them.
function tensor.from_table(items, dtype)
    local shape, inner = {}, items
    while type(inner) == "table" and #shape <= 16 do
        shape[#shape + 1], inner = #inner, inner[1]
    end
    local self = tensor.zeros(shape, dtype or (type(inner) == "boolean" and "bool" or "f32"))
    check_readable(self)
    fill(self, items, 1, 0)
    return self
end

-- The tensors of a safetensors file by name, mapped and read-only.
function tensor.load(path)
    local file = library.own(C.ji_safetensors_open(path), C.ji_safetensors_free)
    local tensors = {}
    for i = 0, C.ji_safetensors_count(file) - 1 do
        local name = ffi.string(C.ji_safetensors_name(file, i))
        tensors[name] = tensor.adopt(C.ji_safetensors_get(file, name))
    end
    return tensors
end

-- A tensor as it is; a table as f32; a number as f64, which is what a scalar input should be.
function tensor.from_any(item)
    if getmetatable(item) == Tensor then
        return item
    end
    local is_integer = ffi.istype("int64_t", item)
    return tensor.from_table(item, is_integer and "i64" or type(item) == "number" and "f64" or nil)
end

local function read(self, axis, offset)
    if axis > #self.shape then
        local element = self.data[offset]
        return tonumber(element) or element
    end
    local items = {}
    for i = 1, self.shape[axis] do
        items[i] = read(self, axis + 1, offset + (i - 1) * self.strides[axis])
    end
    return items
end

-- Nested tables of Lua's numbers, or just a number for rank 0.
function Tensor:to_table()
    check_readable(self)
    return read(self, 1, 0)
end

function Tensor:__tostring()
    return ("%s[%s]"):format(self.dtype, table.concat(self.shape, ", "))
end

return tensor
