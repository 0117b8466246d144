/* Windows is little-endian. */
#ifndef JI_WINDOWS_ENDIAN_H
#define JI_WINDOWS_ENDIAN_H

#include <stdint.h>

#define le16toh(value) ((uint16_t)(value))
#define le32toh(value) ((uint32_t)(value))
#define le64toh(value) ((uint64_t)(value))

#endif
