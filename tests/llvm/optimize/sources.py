"""Programs in which clang's -Oz misses a saving that any policy can find."""


def single_use_templates(seed, count=12):
    """Each helper is called once, so inlining it saves a function and its unwind entry."""
    lines = ["int sink(int, int);"]
    for n in range(count):
        k = seed * 100 + n
        lines += [
            f"inline int helper{k}(int x) {{ return sink(x, {k}) * {n + 3} + sink(x + 1, {n}); }}",
            f"int entry{k}(int x) {{ return helper{k}(x) - sink({k}, x); }}",
        ]
    return "\n".join(lines)


def many_uses(seed, count=4):
    """Each helper is large and has four callers, so clang is right to leave it."""
    lines = ["int sink(int, int);"]
    for n in range(count):
        k = seed * 100 + n
        body = " + ".join(f"sink(x + {i}, {k})" for i in range(8))
        lines.append(f"inline int large{k}(int x) {{ return {body}; }}")
        lines += [f"int user{k}_{u}(int x) {{ return large{k}(x) + {u + 1}; }}" for u in range(4)]
    return "\n".join(lines)
