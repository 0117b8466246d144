/* The host's cc runs arithmetic through the same routines as libtcc. */
#define JI_ARITHMETIC(type, number, name) JI_ROUTINE(type, number)
#define JI_LOCAL(offset) JI_SLOT(offset)
#define JI_FUSED(shape, ...)                                                                       \
    {                                                                                              \
        enum {                                                                                     \
            lane = 0                                                                               \
        };                                                                                         \
        ji_tile *const part = &(shape);                                                            \
        __VA_ARGS__                                                                                \
    }
