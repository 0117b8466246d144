/* A shared library that is not a plug-in. */
int hollow_answer(void) {
    return 1;
}
