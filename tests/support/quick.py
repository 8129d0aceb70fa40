"""The tests that `pytest --quick` runs: a few for each library, to try other releases of it.

A name without brackets stands for all its cases, and `*` for any text.
"""

import re

from tests.support.peers import ROOT

QUICK = {
    "backends/test_choice.py": ["test_a_compiled_function_follows_*", "test_jit_does_not_reuse_*"],
    "backends/test_cuda.py": [
        "test_written_kernels_compile[indices]",
        "test_compiling_leaves_the_encoding_of_text_files",
    ],
    "backends/test_launcher.py": ["test_concurrent_callers_get_their_own_results[torch*]"],
    "backends/test_opencl.py": ["test_containers_move_and_print", "test_shared_virtual_memory"],
    "base/test_memory_pool.py": ["test_a_pooled_*_is_resized_in_place_*"],
    "cli/test_commands.py": [
        "test_info_checks_each_back_end",
        "test_plot",
        "test_convert_through_every_format",
        "test_pad",
        "test_pack_loses_no_token",
    ],
    "dask/test_cluster.py": ["test_results_equal_those_in_process_even_if_a_worker_dies"],
    "dask/test_collections.py": ["test_*"],
    "containers/test_columns.py": [
        "test_a_column_of_lists_*",
        "test_jaxs_*",
        "test_a_transposed_*",
    ],
    "graph/test_sampling.py": ["test_each_host_*", "test_a_result_is_pickled_and_saved"],
    "hosts/test_jax.py": [
        "test_every_dtype_moves_exactly[bfloat16-cpu]",
        "test_new_offsets_do_not_recompile_and_python_is_not_called",
        "test_forward_mode_second_order_and_vmap[sparse edge_dot]",
        "test_containers_are_pytrees",
        "test_checks_run_with_the_program[cpu]",
        "test_memory_is_shared_on_the_way_out_and_results_may_be_donated",
    ],
    "hosts/test_lists.py": ["test_*"],
    "hosts/test_modes.py": [
        "test_values_and_gradients[*-pad-*]",
        "test_values_and_gradients[*-ragged attention-torch compile]",
        "test_values_and_gradients[*-sparse sparse_times_dense-*]",
    ],
    "hosts/test_paddle.py": [
        "test_every_dtype_moves_exactly[bfloat16]",
        "test_the_gradient_of_one_input_among_several",
        "test_an_unused_result_has_a_gradient_of_zero",
        "test_sparse_gradients",
    ],
    "hosts/test_saved_results.py": ["test_a_checkpoint_with_only_weights_*", "test_jax_export"],
    "hosts/test_scipy.py": [
        "test_every_format_comes_back_as_itself",
        "test_other_ranks_and_empty_matrices",
        "test_indices_are_int32_where_they_fit",
    ],
    "hosts/test_torch.py": ["test_results_are_ordinary_tensors", "test_editing_a_saved_*"],
    "hosts/test_torch_sparse.py": ["test_every_layout_comes_back_as_itself"],
    "hosts/test_torch_traced.py": [
        "test_compiled_code_reads_the_properties_of_a_sparse_argument",
        "test_a_call_with_no_tensor_is_left_out_of_the_graph",
        "test_what_cannot_be_traced_is_a_graph_break",
        "test_an_eager_call_takes_no_reference_from_dynamos_idle_callback",
        "test_an_exported_program_takes_any_batch_in_another_process[False]",
        "test_grad_jvp_and_vmap_equal_autograd_and_a_loop[sparse edge_dot]",
    ],
    "io/test_columns.py": ["test_times_and_no_rows"],
    "io/test_urls.py": ["test_a_folder_appears_whole_or_not_at_all", "test_a_web_server"],
    "io/test_tables.py": ["test_kinds_of_lists", "test_list_views", "test_tensors_keep_*"],
    "models/test_optimizers.py": ["test_a_resumed_run_*", "test_a_bad_gradient_changes_nothing"],
    "models/test_sparse_layers.py": ["test_a_network_equals_the_loops", "test_it_saves_loads_*"],
    "models/test_sparse_gradients.py": ["test_a_compiled_function_*", "test_paddles_optimisers_*"],
    "pyg/test_sampler.py": ["test_batches_of_*", "test_whole_neighbourhoods_*"],
    "pyg/test_accelerate.py": ["test_results_and_gradients_*", "test_a_compiled_model_*"],
    "released/test_released.py": ["test_*"],
    "transformers/test_rows_alone.py": [
        "test_flat_and_packed_*[llama]",
        "test_generation_*[mistral]",
    ],
    "test_second_derivatives.py": ["test_func_composes_*"],
    "test_cases.py": ["test_a_*", "test_an_*", "test_duplicates_*", "test_every_back_end_*"],
}


def files():
    return {ROOT / "tests" / name for name in QUICK}


def chosen(items):
    """A name that matches nothing is an error, or renaming a test would drop it unseen."""
    kept = set()
    for file, names in QUICK.items():
        path = ROOT / "tests" / file
        among = [item for item in items if item.path == path]
        for name in names:
            pattern = re.compile(re.escape(name).replace(r"\*", ".*") + r"(\[.*\])?")
            found = {item for item in among if pattern.fullmatch(item.name)}
            if not found and (among or not path.exists()):
                raise LookupError(f"{__name__} lists {file}::{name}, and there is no such test")
            kept |= found
    return [item for item in items if item in kept]
