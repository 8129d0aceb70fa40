// Stands in for NVIDIA's driver library: each entry point is whatever `find` gives for its name.

void *(*find)(const char *name);

int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *found) {
    *function = find(name);
    if (found) *found = !*function;
    return 0;
}
