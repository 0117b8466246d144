# The builders of jitind_custom.h are methods of Python's graphs too.

$(addprefix $(BUILD)/python/jitind/,_enums.py _builders.py) $(GENERATED)/builders.inc: \
    include/jitind_custom.h
