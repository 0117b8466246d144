/* Users' names, made fit for reports. */
#include "base/printable.h"

enum {
    LONGEST = 1000 /* Graphviz refuses a string of more than 16 KiB */
};

/* The bytes of the character that starts here, or 0 if it is malformed or a control character. */
static size_t character_bytes(const unsigned char *c) {
    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    if (*c < 0xc0 || *c >= 0xf8)
        return *c >= ' ' && *c < 0x7f;
    size_t bytes = *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : 4;
    uint32_t code = *c & 0x7fU >> bytes;
    for (size_t i = 1; i < bytes; i++) {
        if ((c[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (c[i] & 0x3f);
    }
    bool is_reserved = (code >= 0xd800 && code < 0xe000) || (code | 1) == 0xffff; /* XML has none */
    return code >= least[bytes] && code <= 0x10ffff && !is_reserved ? bytes : 0;
}

const char *ji_printable(ji_arena *arena, const char *name) {
    ji_text text = {.arena = arena};
    const unsigned char *c = (const unsigned char *)name;
    while (*c && text.length < LONGEST) {
        size_t bytes = character_bytes(c);
        if (bytes)
            ji_text_add(&text, c, bytes);
        else
            ji_print(&text, "\\x%02x", *c);
        c += JI_MAX(bytes, 1);
    }
    ji_print(&text, "%s", *c ? "..." : "");
    return text.data;
}

const char *ji_quotable(ji_arena *arena, const char *name) {
    ji_text text = {.arena = arena};
    for (const char *c = ji_printable(arena, name); *c; c++) {
        ji_text_add(&text, "\\", *c == '"' || *c == '\\');
        ji_text_add(&text, c, 1);
    }
    return ji_text_string(&text);
}
