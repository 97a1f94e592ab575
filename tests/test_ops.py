"""Every kernel against its torch definition in float64, in values and gradients."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gtricks import ops
from gtricks.ops.fusion import Fused

seeds = st.integers(0, 2**31)
rows = st.sampled_from([0, 1, 2, 3, 5, 17, 64, 333, 801])
widths = st.sampled_from([1, 3, 16, 17, 64, 70, 81, 130, 300])
threads = st.sampled_from([1, 2, 3])


def random_edges(nodes, count, weighted=False, loops=False):
    count = count if nodes else 0
    source, target = torch.randint(max(nodes, 1), (2, count))
    edges = ops.Edges(source, target.sort().values, nodes)
    return edges.weighted(torch.rand(count) if weighted else None, torch.rand(nodes) if loops else None)


def agree(function, *inputs, team=2, tolerance=2e-5):
    """`function` gives the same outputs and gradients on float32 inputs (kernels) as on float64 ones (definitions)."""
    torch.set_num_threads(team)
    results = []
    for dtype in (torch.float32, torch.float64):
        given_ = [
            None if x is None else x.to(dtype).requires_grad_() for x in (x if x is None else x.clone() for x in inputs)
        ]
        outputs = function(*given_)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        assert ("_Node" in type(outputs[0].grad_fn).__name__) == (dtype is torch.float32)
        probe = torch.Generator().manual_seed(0)
        sum((out * torch.randn(out.shape, generator=probe).to(dtype)).sum() for out in outputs).backward()
        results.append([*outputs, *(x.grad for x in given_ if x is not None)])
    for fast, exact in zip(*results, strict=True):
        scale = max(1.0, exact.abs().max().item()) if exact.numel() else 1.0
        torch.testing.assert_close(fast.double(), exact, rtol=0, atol=tolerance * scale)


def maybe(wanted, *shape):
    return torch.randn(shape) if wanted else None


@given(seeds, rows, widths, widths, st.booleans(), st.booleans(), threads)
def test_linear(seed, count, inputs, outputs, bias, add, team):
    torch.manual_seed(seed)
    x, weight = torch.randn(count, inputs), torch.randn(outputs, inputs)
    agree(ops.linear, x, weight, maybe(bias, outputs), maybe(add, count, outputs), team=team)


@given(seeds, rows, rows, widths, st.tuples(*[st.booleans()] * 4), threads)
def test_aggregate(seed, nodes, links, width, flags, team):
    torch.manual_seed(seed)
    edges = random_edges(nodes, links, *flags[:2])
    inputs = torch.randn(nodes, width), maybe(flags[2], len(edges), width), maybe(flags[3], width)
    agree(lambda x, e, bias: ops.aggregate(x, edges, e, bias), *inputs, team=team)


@given(seeds, rows, rows, widths, st.booleans(), st.booleans(), st.booleans(), threads)
def test_gated_aggregate(seed, nodes, links, width, weighted, gate, normalize, team):
    torch.manual_seed(seed)
    edges = random_edges(nodes, links, weighted)
    inputs = torch.randn(nodes, 4 * width), maybe(gate, len(edges), width)
    agree(lambda parts, gate: ops.gated_aggregate(parts, edges, gate, normalize), *inputs, team=team)


@given(
    seeds,
    rows.filter(lambda count: count != 2),  # two rows normalise to -1 and 1, and leave a gradient of rounding errors
    widths,
    st.sampled_from([None, True, False]),
    st.sampled_from([None, "relu", "gelu"]),
    st.sampled_from([0, 0.05, 0.7]),
    st.booleans(),
    threads,
)
def test_epilogue(seed, count, width, training, activation, rate, skip, team):
    torch.manual_seed(seed)
    mean, variance, running = torch.randn(width), torch.rand(width) + 0.5, []

    def function(x, weight, bias, skip):
        running.append((mean.to(x.dtype).clone(), variance.to(x.dtype).clone()))
        norm = None if training is None else ops.BatchStatistics(weight, bias, *running[-1], training)
        return ops.epilogue(x, norm, activation, ops.Drop(rate, ops.derive_key(seed)), skip)

    normed = training is not None
    inputs = torch.randn(count, width), maybe(normed, width), maybe(normed, width), maybe(skip, count, width)
    agree(function, *inputs, team=team, tolerance=1e-4)
    torch.testing.assert_close(*running, check_dtype=False, rtol=1e-5, atol=1e-5)


def test_batch_statistics_keep_their_digits_under_a_large_mean():
    x = torch.randn(5000, 8) + 1000
    norm = ops.BatchStatistics(torch.ones(8), torch.zeros(8), torch.zeros(8), torch.ones(8), True)
    exact = (x.double() - x.double().mean(0)) / (x.double().var(0, unbiased=False) + 1e-5).sqrt()
    torch.testing.assert_close(ops.epilogue(x, norm).double(), exact, rtol=0, atol=2e-3)


def test_gates_saturate_without_overflow():
    edges = random_edges(9, 30)
    parts = torch.randn(9, 16) * torch.tensor([1.0] * 8 + [300.0] * 8)
    agree(lambda parts: ops.gated_aggregate(parts, edges), parts, tolerance=1e-4)


def test_nan_survives_every_kernel():
    x, edges = torch.full((4, 4), torch.nan), ops.Edges(torch.arange(4), torch.arange(4), 4)
    outputs = [ops.epilogue(x, None, name) for name in ("relu", "gelu")]
    outputs += [ops.aggregate(x, edges, torch.ones(4, 4)), *ops.gated_aggregate(x, edges)]
    assert all(out.isnan().all() for out in outputs)


def test_a_tape_adds_up_the_gradients_of_values_used_twice():
    edges = random_edges(40, 40)

    def function(x, weight):
        h = ops.linear(x, weight, add=x)
        h = ops.add(ops.aggregate(h, edges, h), ops.linear(h, weight))
        return ops.concat(ops.epilogue(h, None, "gelu", skip=x), h), h

    agree(
        lambda x, w: Fused(function)(x, w) if x.dtype is torch.float32 else function(x, w),
        torch.randn(40, 7),
        torch.randn(7, 7),
    )


def test_gradients_that_a_skip_passes_on_do_not_share_memory():
    a, b = torch.randn(2, 5, 3).unbind()
    a.requires_grad_(), b.requires_grad_()
    for _ in range(2):
        (Fused(ops.add)(a, b) * 2).sum().backward()
    assert a.grad.eq(4).all()
    assert b.grad.eq(4).all()


def test_a_retained_graph_runs_backward_twice():
    x, weight = torch.randn(5, 3), torch.randn(2, 3, requires_grad=True)
    total = ops.linear(x, weight).sum()
    total.backward(retain_graph=True)
    total.backward()
    torch.testing.assert_close(weight.grad, 2 * x.sum(0).expand(2, 3))


@pytest.mark.parametrize("changed", [0, 1])
def test_changing_an_input_before_backward_is_an_error(changed):
    inputs = torch.randn(5, 3), torch.randn(2, 3, requires_grad=True)
    total = ops.linear(*inputs).sum()
    with torch.no_grad():
        inputs[changed].add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        total.backward()


def test_a_result_may_be_changed_in_place():
    x = torch.tensor([[-1.0, 2.0]], requires_grad=True)
    ops.epilogue(x, activation="relu").sub_(5).sum().backward()
    assert x.grad.tolist() == [[0, 1]]


@given(seeds, rows, widths, st.sampled_from([0, 0.5]), threads)
def test_a_relu_between_two_products(seed, count, width, rate, team):
    torch.manual_seed(seed)

    def function(x, weight):
        return ops.linear(ops.epilogue(x, activation="relu", drop=ops.Drop(rate, seed)), weight, add=x)

    fused = Fused(function)
    inputs = torch.randn(count, width), torch.randn(width, width)
    agree(lambda x, weight: (fused if x.dtype is torch.float32 else function)(x, weight), *inputs, team=team)


def test_learned_edge_weights_get_gradients():
    edges, x, weight = random_edges(5, 9), torch.randn(5, 3), torch.ones(9, requires_grad=True)
    ops.aggregate(x, edges.weighted(weight)).sum().backward()
    torch.testing.assert_close(weight.grad, x[edges.source].sum(1))


@pytest.mark.parametrize(
    "call",
    [
        lambda: ops.linear(torch.ones(3, 4), torch.ones(2, 5)),
        lambda: ops.aggregate(torch.ones(3, 4), random_edges(9, 5)),
        lambda: ops.aggregate(torch.ones(9, 4), random_edges(9, 5), torch.ones(4, 4)),
        lambda: ops.aggregate(torch.ones(2, 4), ops.Edges(torch.tensor([0, 1]), torch.tensor([1, 0]), 2)),
        lambda: ops.aggregate(torch.ones(2, 4), ops.Edges(torch.tensor([0, 2]), torch.tensor([0, 1]), 2)),
        lambda: ops.epilogue(torch.ones(3, 4), skip=torch.ones(2, 4)),
    ],
)
def test_wrong_shapes_never_reach_a_kernel(call):
    with pytest.raises(ValueError, match=r"shape|sorted"):
        call()


def test_dropout_masks_are_uniform_and_independent():
    masks = torch.stack([ops.Drop(0.3, ops.derive_key(step))(torch.ones(2000, 64)) > 0 for step in range(4)]).float()
    assert masks.mean((1, 2)).tolist() == pytest.approx([0.7] * 4, abs=0.005)
    views = [*masks, masks[0].roll(1, 0), masks[0].roll(1, 1), masks[0].roll(32, 1)]
    correlation = np.corrcoef([view.flatten() for view in views])
    assert np.abs(correlation - np.eye(len(views))).max() < 0.012  # about four standard errors


@given(seeds, st.lists(st.sampled_from([1, 2, 7, 33, 70]), min_size=1, max_size=5), st.booleans(), threads)
def test_random_walks_equal_dense_powers(seed, sizes, weighted, team):
    torch.manual_seed(seed)
    torch.set_num_threads(team)
    ptr = torch.tensor([0, *np.cumsum(sizes)])
    parts = [random_edges(size, 2 * size - 1) for size in sizes]
    source, target = (
        torch.cat([getattr(p, end) + s for p, s in zip(parts, ptr, strict=False)]) for end in ("source", "target")
    )
    edges = ops.Edges(source, target, sum(sizes), weight=torch.rand(len(source)) if weighted else None)
    dense = np.zeros((sum(sizes),) * 2)
    np.add.at(dense, (source.numpy(), target.numpy()), edges.weights(torch.float64).numpy())
    dense /= np.maximum(dense.sum(1, keepdims=True), 1e-30)
    powers = np.stack([np.linalg.matrix_power(dense, k) for k in range(1, 61)], axis=2)
    fast = ops.random_walks(edges, ptr, 60, on_edges=True)
    with ops.plain_torch():
        plain = ops.random_walks(edges, ptr, 60, on_edges=True)
    for nodes, links in (fast, plain):
        np.testing.assert_allclose(nodes, powers.diagonal().T, atol=2e-5)
        np.testing.assert_allclose(links, powers[source.numpy(), target.numpy()], atol=2e-5)


@pytest.mark.parametrize(
    ("source", "target", "weight", "expected"),
    [
        ([1, 2, 0, 2, 0, 1], [0, 0, 1, 1, 2, 2], 0.5, [0, 0.5, 0.25, 0.375]),  # a weighted triangle
        ([1, 1, 0, 0], [0, 0, 1, 1], 1.0, [0, 1, 0, 1]),  # a doubled edge
    ],
)
def test_random_walks_on_weighted_and_repeated_edges(source, target, weight, expected):
    nodes = max(source) + 1
    edges = ops.Edges(torch.tensor(source), torch.tensor(target), nodes, weight=torch.full((len(source),), weight))
    assert ops.random_walks(edges, torch.tensor([0, nodes]), 4)[0].tolist() == [expected] * nodes


@given(
    seeds,
    rows,
    rows,
    st.sampled_from([1, 2, 8]),
    st.sampled_from([1, 8, 17, 64, 90]),
    st.tuples(*[st.booleans()] * 6),
    threads,
)
def test_attend(seed, nodes, links, heads, width, flags, team):
    torch.manual_seed(seed)
    edges = random_edges(nodes, links, *flags[:2])
    edges = edges.weighted(*(None if part is None else part * (part > 0.4) for part in (edges.weight, edges.loops)))
    scale, drop = torch.rand(nodes, 1) + 0.5 if flags[2] else None, ops.Drop(0.3, seed) if flags[3] else None
    inputs = (
        torch.randn(nodes, heads * width),
        torch.randn(1 + seed % 2, heads * width) / width**0.5,
        maybe(flags[4], len(edges), heads),
        maybe(flags[5], heads * width),
    )
    agree(
        lambda z, vectors, bonus, bias: ops.attend(z, edges, vectors, heads, bonus, scale, drop, bias),
        *inputs,
        team=team,
        tolerance=1e-4,
    )


@given(seeds, rows, widths.filter(lambda width: width > 1), threads)
def test_layer_norm(seed, count, width, team):
    torch.manual_seed(seed)
    agree(
        ops.layer_norm, torch.randn(count, width) + 5, torch.randn(width), torch.randn(width), team=team, tolerance=2e-4
    )


@given(seeds, rows.filter(bool), widths, st.sampled_from([0, 0.6]), st.booleans(), threads)
def test_sparse_inputs_give_what_dense_ones_do(seed, count, outputs, rate, taken, team):
    torch.manual_seed(seed)
    x = torch.randn(count, 211) * (torch.rand(count, 211) < 0.04)
    x = ops.take_rows(x, torch.randint(count, (50,))) if taken else x

    def function(x, weight, bias):
        thinned = ops.epilogue(x, drop=drop) if rate else x
        return ops.linear(thinned, weight, bias, add=ops.linear(x, weight)), ops.concat(thinned, ops.linear(x, weight))

    drop = ops.Drop(rate, seed)
    agree(
        lambda w, b: Fused(function)(x, w, b) if w.dtype is torch.float32 else function(x.double(), w, b),
        torch.randn(outputs, 211),
        torch.randn(outputs),
        team=team,
    )


def test_a_sparse_input_that_changes_is_read_again():
    x, weight = torch.eye(200), torch.randn(3, 200)
    ops.linear(x, weight)
    x[0, 7] = 2
    torch.testing.assert_close(ops.linear(x, weight), x @ weight.T)


@given(seeds, st.sampled_from([1, 700, 2500]), st.sampled_from([0, 0.1, 0.7]), st.booleans(), threads)
def test_linear_with_few_rows_that_have_a_gradient(seed, count, share, shared_input, team):
    torch.manual_seed(seed)
    chosen = (torch.rand(count) < share).nonzero()[:, 0]
    edges = ops.Edges(chosen, torch.arange(len(chosen)), len(chosen), num_sources=count)

    def function(x, weight):
        return ops.aggregate(ops.linear(x, weight), edges), *([ops.add(x, x)] if shared_input else [])

    agree(
        lambda x, w: (Fused(function) if x.dtype is torch.float32 else function)(x, w),
        torch.randn(count, 130),
        torch.randn(141, 130),
        team=team,
    )


@given(seeds, rows.filter(bool), rows, widths.filter(lambda width: width > 1), st.sampled_from([0, 1]), threads)
def test_similarity_sums(seed, nodes, links, width, diagonal, team):
    torch.manual_seed(seed)
    edges = random_edges(nodes, links, weighted=True)
    agree(lambda z: ops.similarity_sums(z, edges, 2.0, diagonal), torch.randn(nodes, width), team=team, tolerance=1e-4)
