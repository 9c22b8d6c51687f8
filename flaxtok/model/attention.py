"""Attention within segments of a packed row, by plain XLA, cuDNN or Splash (TPU).

Axes: B rows, T columns, Q querying columns, N heads, H head width.
"""

import math

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from flaxtok.errors import UserError
from flaxtok.model.dropout import dropout
from flaxtok.model.execution import Execution
from flaxtok.model.products import product

SPLASH_BLOCK = 128
_MASKED_SCORE = -1e30


def attend(
    query_BQNH: jax.Array,
    key_BTNH: jax.Array,
    value_BTNH: jax.Array,
    query_segments_BQ: jax.Array,
    segments_BT: jax.Array,
    execution: Execution,
    dropout_key: jax.Array | None,
) -> jax.Array:
    """Each query reads only its own segment. Returns [B, Q, N, H]."""
    query_BQNH = query_BQNH / math.sqrt(query_BQNH.shape[-1])
    # The last layer has only the few picked queries, for which a fused kernel gains nothing.
    if execution.attention == "xla" or query_BQNH.shape != key_BTNH.shape:
        visible_B1QT = query_segments_BQ[:, None, :, None] == segments_BT[:, None, None, :]
        return _masked(query_BQNH, key_BTNH, value_BTNH, visible_B1QT, execution, dropout_key)

    query, key, value = (x.astype(execution.dtype) for x in (query_BQNH, key_BTNH, value_BTNH))
    if execution.attention == "cudnn":
        context_BTNH = _cudnn([query, key, value], query_segments_BQ, segments_BT)
    else:
        context_BTNH = _splash([query, key, value], query_segments_BQ, segments_BT)
    return context_BTNH.astype(jnp.float32)


def attend_locally(
    query_BQNH: jax.Array,
    key_BTNH: jax.Array,
    value_BTNH: jax.Array,
    segments_BT: jax.Array,
    picks_BQ: jax.Array | None,
    reach: int,
    execution: Execution,
    dropout_key: jax.Array | None,
) -> jax.Array:
    """Each query reads only the columns of its own segment that are within `reach` of its own.

    This is always plain XLA: in blocks, it has no T x T scores for a fused kernel to save.
    """
    query_BQNH = query_BQNH / math.sqrt(query_BQNH.shape[-1])
    arguments = query_BQNH, key_BTNH, value_BTNH, segments_BT, picks_BQ, reach
    # The mask costs Q scores for each column, and the blocks cost three times the reach.
    if reach == 0 or query_BQNH.shape[1] <= 3 * reach:
        return local_by_mask(*arguments, execution, dropout_key)
    return local_by_blocks(*arguments, execution, dropout_key)


def local_by_mask(
    query_BQNH: jax.Array,
    key_BTNH: jax.Array,
    value_BTNH: jax.Array,
    segments_BT: jax.Array,
    picks_BQ: jax.Array | None,
    reach: int,
    execution: Execution,
    dropout_key: jax.Array | None,
) -> jax.Array:
    """The plain form: all scores are computed, and those out of reach are masked."""
    columns_T = jnp.arange(segments_BT.shape[1])
    columns_BQ = columns_T[None] if picks_BQ is None else picks_BQ
    segments_BQ = jnp.take_along_axis(segments_BT, columns_BQ, axis=1)
    is_near_BQT = jnp.abs(columns_BQ[:, :, None] - columns_T) <= reach
    visible_BQT = is_near_BQT & (segments_BQ[:, :, None] == segments_BT[:, None, :])
    return _masked(query_BQNH, key_BTNH, value_BTNH, visible_BQT[:, None], execution, dropout_key)


def local_by_blocks(
    query_BQNH: jax.Array,
    key_BTNH: jax.Array,
    value_BTNH: jax.Array,
    segments_BT: jax.Array,
    picks_BQ: jax.Array | None,
    reach: int,
    execution: Execution,
    dropout_key: jax.Array | None,
) -> jax.Array:
    """The row is cut into blocks of `reach` columns. Each reads itself and the two beside it.

    Axes: C the blocks of all rows, R a block's columns, W the 3R columns that it reads.
    """
    rows, length = segments_BT.shape
    extra = -length % reach

    def blocks(x_BT: jax.Array, shift: int) -> jax.Array:
        """[C, R, ...], each block taken `shift` blocks to the right of its own place."""
        padding = [(0, 0), (reach, extra + reach)] + [(0, 0)] * (x_BT.ndim - 2)
        start = (1 + shift) * reach
        shifted_BT = jnp.pad(x_BT, padding)[:, start : start + length + extra]
        return shifted_BT.reshape(-1, reach, *x_BT.shape[2:])

    def windows(x_BT: jax.Array) -> jax.Array:
        return jnp.concatenate([blocks(x_BT, shift) for shift in (-1, 0, 1)], axis=1)

    query_BTNH = query_BQNH
    if picks_BQ is not None:
        # Blocks need each query at its own column. Unused slots repeat a pick, so their sum is
        # divided by their number.
        at_picks = jnp.arange(rows)[:, None], picks_BQ
        repeats_BQ = jnp.zeros((rows, length)).at[at_picks].add(1)[at_picks]
        shares_BQNH = query_BQNH / repeats_BQ[:, :, None, None]
        query_BTNH = jnp.zeros_like(key_BTNH).at[at_picks].add(shares_BQNH)

    # Adding 1 keeps segment 0, the row's own padding, apart from the columns beyond its ends.
    segments_CR, segments_CW = blocks(segments_BT + 1, 0), windows(segments_BT + 1)
    is_near_RW = jnp.abs(jnp.arange(reach)[:, None] - jnp.arange(-reach, 2 * reach)) <= reach
    visible_CRW = is_near_RW & (segments_CR[:, :, None] == segments_CW[:, None, :])
    operands = blocks(query_BTNH, 0), windows(key_BTNH), windows(value_BTNH)
    context_CRNH = _masked(*operands, visible_CRW[:, None], execution, dropout_key)
    context_BTNH = context_CRNH.reshape(rows, -1, *context_CRNH.shape[2:])[:, :length]
    return context_BTNH if picks_BQ is None else context_BTNH[at_picks]


def _masked(
    query_BQNH: jax.Array,
    key_BTNH: jax.Array,
    value_BTNH: jax.Array,
    visible_B1QT: jax.Array,
    execution: Execution,
    dropout_key: jax.Array | None,
) -> jax.Array:
    scores_BNQT = product("bqnh,btnh->bnqt", execution.dtype, query_BQNH, key_BTNH)
    scores_BNQT = jnp.where(visible_B1QT, scores_BNQT, _MASKED_SCORE)
    weights_BNQT = jax.nn.softmax(scores_BNQT)
    weights_BNQT = dropout(weights_BNQT, execution.attention_dropout, dropout_key)
    return product("bnqt,btnh->bqnh", execution.dtype, weights_BNQT, value_BTNH)


def _cudnn(
    operands: list[jax.Array], query_segments_BT: jax.Array, segments_BT: jax.Array
) -> jax.Array:
    length = segments_BT.shape[1]
    extra = (0, length % 2)  # With a mask, its backward pass refuses an odd length.
    query, key, value = (jnp.pad(x, ((0, 0), extra, (0, 0), (0, 0))) for x in operands)
    asking_BT, read_BT = (jnp.pad(x + 1, ((0, 0), extra)) for x in (query_segments_BT, segments_BT))
    visible_B1TT = asking_BT[:, None, :, None] == read_BT[:, None, None, :]
    return jax.nn.dot_product_attention(
        query, key, value, mask=visible_B1TT, scale=1.0, implementation="cudnn"
    )[:, :length]


def _splash(
    operands: list[jax.Array], query_segments_BT: jax.Array, segments_BT: jax.Array
) -> jax.Array:
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    _, length, heads, _ = operands[0].shape
    extra = -length % SPLASH_BLOCK  # The padding that makes a row a whole number of blocks.
    mask = splash.MultiHeadMask([splash.FullMask((length + extra, length + extra))] * heads)
    kernel = splash.make_splash_mha_single_device(mask)

    def attend_row(operands_TNH: list[jax.Array], segments_T: list[jax.Array]) -> jax.Array:
        padded_NTH = [jnp.pad(x.swapaxes(0, 1), ((0, 0), (0, extra), (0, 0))) for x in operands_TNH]
        segment_ids = splash.SegmentIds(*(jnp.pad(ids, (0, extra)) for ids in segments_T))
        return kernel(*padded_NTH, segment_ids=segment_ids).swapaxes(0, 1)[:length]

    attend_rows = jax.vmap(attend_row)
    mesh = jax.sharding.get_abstract_mesh()
    if not mesh.empty:
        rows = PartitionSpec(mesh.axis_names)
        attend_rows = jax.shard_map(attend_rows, in_specs=rows, out_specs=rows, check_vma=False)
    return attend_rows(operands, [query_segments_BT, segments_BT])


def check_attention(execution: Execution, platform: str) -> None:
    """Refuse a kernel that would fail on this platform, or silently change the training."""
    kernel = execution.attention
    if kernel == "xla":
        return
    if execution.attention_dropout:
        raise UserError(
            f"hardware.attention: {kernel} cannot apply attention dropout. "
            "Set attention_dropout: 0, or hardware.attention: xla."
        )
    needed = {"cudnn": "gpu", "splash": "tpu"}[kernel]
    if platform != needed:
        raise UserError(f"hardware.attention: {kernel} needs a {needed}, and this is a {platform}.")
    if kernel == "cudnn" and execution.dtype != "bfloat16":
        raise UserError("hardware.attention: cudnn needs precision: bfloat16.")
