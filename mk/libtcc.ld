/* Marks where libtcc's variables lie, so that toolchain_tcc.c can clear them. */
SECTIONS {
    .bss 0 : {
        ji_tcc_variables = .;
        *(.bss .bss.* COMMON)
        ji_tcc_variables_end = .;
    }
}
