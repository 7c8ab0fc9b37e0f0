"""What each function that an allocator exports does, by its manual and not by dowse's lists."""

import re

from harness import succeed

# Their arguments, in the letters of programs/entry_points.cc. A prefix may add a heap in front.
TAKING = {
    r"(m|z|v|pv)alloc(_small|_skip_new_handler)?|(alloc_)?new(array)?(_nothrow)?|mallocx": "n0",
    r"(m|z)alloc_aligned|new(array)?_aligned(_nothrow)?": "na",
    r"_aligned_malloc": "aa",  # Their order differs between versions.
    r"(m|z)alloc_aligned_at": "nao",
    r"u(m|z)alloc(_small)?": "nr",
    r"u(m|z)alloc_aligned": "nar",
    r"calloc|mallocn|(alloc_)?new_n": "cn",
    r"ucalloc": "cnr",
    r"calloc_aligned": "cna",
    r"calloc_aligned_at": "cnao",
    r"memalign|aligned_alloc": "an",
    r"(__)?posix_memalign": "ran",
    r"strdup|mbsdup|realpath": "s0",
    r"strndup": "sn",
    r"wcsdup": "w",
    r"dupenv_s": "r0e",
    r"realloc|reallocf|rezalloc|new_realloc|_?expand|rallocx|xallocx|urealloc": "pn00",
    r"re(z?)alloc_aligned": "pna",
    r"re(z?)alloc_aligned_at": "pnao",
    r"reallocn|reallocarray|recalloc|new_reallocn": "pcn",
    r"reallocarr": "Pcn",
    r"recalloc_aligned|aligned_recalloc": "pcna",
    r"recalloc_aligned_at|aligned_offset_recalloc": "pcnao",
    r"_Zn[wa]m(RKSt9nothrow_t)?": "n0",
    r"_Zn[wa]mSt11align_val_t(RKSt9nothrow_t)?": "na0",
}
GIVING = {
    r"[cvu]?free(_small.*)?|dallocx|delete(array)?(_nothrow)?|_Zd[la]Pv(RKSt9nothrow_t)?": "p0",
    r"free_sized?|sdallocx|delete(array)?_sized|_Zd[la]Pvm": "pn0",
    r"free_aligned|delete(array)?_aligned(_nothrow)?|_Zd[la]PvSt11align_val_t.*": "pa0",
    r"free_size_aligned|delete(array)?_sized_aligned|_Zd[la]PvmSt11align_val_t": "pna",
    r"free_aligned_sized": "pan",
}
PREFIXES = {"mi_heap_": "h", "mi_theap_": "t", "mi_": "", "tc_": "", "__libc_": "", "": ""}

# These are hooked, but take other arguments.
ELSEWHERE = r"mi_(heap|subproc)_destroy|mmap(64)?|mremap|munmap|sbrk"

NOT_ALLOCATING = r"""
    _init | _fini | __(start|stop)_\w+ |
    (tc_|mi_)?malloc_(good_size|size|usable_size|stats|stats_print|info|trim) |
    (tc_)?(mallinfo2?|mallopt|nallocx) | __libc_mall(info|opt) | sallocx | mallctl\w* |
    tc_(version|query_new_mode|set_new_mode) | Malloc(Extension|Hook)_\w+ |
    \w*Heap(Profile|Leak)\w* |
    ProfilingIsEnabledForAllThreads | RunningOnValgrind | TCMalloc\w+ | _Z(\d|N|St)\w+ |
    mi_(options?|stats|process|thread|register|reserve|manage|arenas?|debug|is|any|unsafe)_\w+ |
    mi_(collect|check_owned|good_size|usable_size|version|wdupenv_s) |
    mi_subproc_(add_current_thread|current|main|new|visit_heaps|(heap_)?stats_\w+) |
    mi_t?heap_(new\w*|delete|collect|main|of|theap|check_owned|contains\w*) |
    mi_t?heap_(get|set|visit|stats|guarded|quiescent)_\w+ | mi_\w*profile\w*
"""

# Most of libc is no allocator, and reaches it by the usual names.
LIBC_ALLOCATOR = (
    r"(__libc_)?(mall\w*|(c|re|p?v)alloc\w*|c?free(_\w*sized)?)|\w*memalign|aligned_alloc"
)


def exports_of(path):
    """But for those of old versions, which dlsym does not find."""
    rows = (line.split() for line in succeed("nm", "-D", "--defined-only", path).splitlines())
    names = {name for _, kind, name in rows if kind in "TWi" and not re.search(r"\w@\w", name)}
    names = {name.partition("@")[0] for name in names}
    if "libc.so" in str(path):
        names = {name for name in names if re.fullmatch(LIBC_ALLOCATOR, name)}
    return sorted(names)


def call_of(name):
    """Its arguments and the bytes that it leaves live. None if it is not known to allocate."""
    prefix = next(prefix for prefix in PREFIXES if name.startswith(prefix))
    for pattern, letters in {**TAKING, **GIVING}.items():
        if re.fullmatch(pattern, name.removeprefix(prefix)):
            size = {"s": 5, "w": 32, "e": 6, "c": 120, "n": 40, "a": 64}
            kept = next((size[letter] for letter in size if letter in letters), 0)
            return PREFIXES[prefix] + letters, kept if pattern in TAKING else 0
    return None


def is_excused(name):
    return re.fullmatch(f"{ELSEWHERE}|{NOT_ALLOCATING}", name, re.VERBOSE) is not None
