"""What LLVM 22 feeds a policy, and so which of its three modes can load one.

Development mode runs model.tflite, and refuses a model with an input that it does not feed.
Release mode links the SavedModel, compiled ahead of time, and never writes such an input.
Interactive mode asks another process, which here runs the NumPy runtime's file.
"""

from __future__ import annotations

TYPE_CHECKING = False  # The compiler wrapper loads this module, so it imports nothing.
if TYPE_CHECKING:
    from collections.abc import Collection, Mapping

# The type and the number of elements of a tensor.
Form = tuple[str, int]

INLINING, EVICTION = "inlining_decision", "index_to_evict"
# Development mode accepts these inputs too, and leaves them at zero.
TIME_STEP = {"step_type": "int32", "reward": "float32", "discount": "float32"}

_INLINING = """
    call_argument_setup call_penalty callee_basic_block_count callee_conditionally_executed_blocks
    callee_users caller_basic_block_count caller_conditionally_executed_blocks caller_users
    callsite_cost callsite_height case_cluster_penalty cold_cc_penalty constant_args
    constant_offset_ptr_args cost_estimate dead_blocks edge_count indirect_call_penalty
    is_callee_avail_external is_caller_avail_external is_multiple_blocks jump_table_penalty
    last_call_to_static_bonus load_elimination load_relative_intrinsic lowered_call_arg_setup
    nested_inline_cost_estimate nested_inlines node_count nr_ctant_params num_loops
    simplified_instructions sroa_losses sroa_savings switch_default_dest_penalty switch_penalty
    threshold unsimplified_common_instructions
"""
_EVICTION_INTEGERS = "is_free is_hint is_local mask max_stage min_stage"
_EVICTION_FLOATS = """
    end_bb_freq_by_max hint_weights_by_max hottest_bb_freq_by_max liverange_size nr_broken_hints
    nr_defs_and_uses nr_rematerializable nr_urgent start_bb_freq_by_max use_def_density
    weighed_indvars_by_max weighed_read_writes_by_max weighed_reads_by_max weighed_writes_by_max
"""
_CHANNEL_ONLY = "inlining_default callee_is_local callee_is_linkonce callee_is_std"

# The features that every mode feeds, by the name of the decision. LLVM reads each as one int64.
FEATURES: dict[str, dict[str, Form]] = {
    INLINING: dict.fromkeys(_INLINING.split(), ("int64", 1)),
    EVICTION: {
        **dict.fromkeys(_EVICTION_INTEGERS.split(), ("int64", 33)),
        **dict.fromkeys(_EVICTION_FLOATS.split(), ("float32", 33)),
        "progress": ("float32", 1),
    },
}
# What interactive mode adds: the default's choice, and what tfops learns of the callee's linkage.
INTERACTIVE = {INLINING: dict.fromkeys(_CHANNEL_ONLY.split(), ("int64", 1)), EVICTION: {}}


def obstacles(
    decision: str, inputs: Mapping[str, Form], read: Collection[str], absent: Mapping[str, str]
) -> dict[str, str]:
    """Why each mode cannot load a policy for `decision`, or "" if it can.

    `read` holds the inputs that affect the action, and `absent` says why a mode has no usable
    file, by mode.
    """
    fed = FEATURES[decision]
    needed = {name: inputs[name] for name in inputs if name in read}
    sent = {**fed, **INTERACTIVE[decision]}
    # Our end of the channel converts types, so only sizes matter there.
    converted = {name: (sent.get(name, form)[0], form[1]) for name, form in needed.items()}
    found = {
        "development": _mismatch(inputs, fed),
        "release": _mismatch(needed, fed),
        "interactive": _mismatch(converted, sent),
    }
    return {mode: why or absent.get(mode, "") for mode, why in found.items()}


def _mismatch(inputs: Mapping[str, Form], fed: Mapping[str, Form]) -> str:
    if unknown := [repr(name) for name in inputs if name not in fed]:
        more = f" or {len(unknown) - 4} more" if len(unknown) > 4 else ""
        return f"it does not feed {', '.join(unknown[:4])}{more}"
    for name, form in inputs.items():
        if form != fed[name]:
            return "it feeds {!r} as {}[{}], not as {}[{}]".format(name, *fed[name], *form)
    return ""
