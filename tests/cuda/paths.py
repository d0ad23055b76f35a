"""A case for each path through the kernels, on a small device, and how to tell it is reached."""

from .compare import case_of

# A name, benchdnn's arguments, and between bars the words of one line of `explain()`.
_PATHS = """
map with a tail
    --reorder --sdt=bf16 --ddt=f16 5003
    cuda:vector_map: chosen | x 8 elements
map in 64 bits
    --prelu --sdt=f16 --stag=abx:abx 9x101x49:1x101x1
    cuda:vector_map: chosen | 64-bit
map of rows that share a long input
    --prelu --sdt=f16:f32 3x9001:1x9001
    cuda:vector_map: chosen | 3 rows in turn
map of images whose channels share a long input
    --prelu --sdt=f16:f32 2x3x4104:2x1x4104
    cuda:vector_map: chosen | 3 rows in turn
a quick power
    --eltwise --dt=bf16 --alg=pow --alpha=0.5 --beta=3 2003
    cuda:vector_map: chosen | x 8 elements
map into padding
    --reorder --ddt=s8 --stag=nhwc --dtag=nChw32c 2x35x5x3
    cuda:vector_map: chosen | 32-bit
map with gaps and a flip
    --reorder --ddt=bf16 --strides=-48x1:56x1 33x40
    cuda:vector_map: chosen | x 4 elements
aligned tiles
    --reorder --sdt=bf16 --ddt=bf16 --dtag=ba 96x136
    cuda:tiled_map: chosen | stores of 8
ragged tiles in 64 bits
    --reorder --sdt=u8 --ddt=u8 --dtag=ba 211x199
    cuda:tiled_map: chosen | stores of 16, 64-bit
bytes from several short dims
    --reorder --sdt=u8 --ddt=u8 --dtag=dcba 2x4x36x101
    cuda:tiled_map: chosen | stores of 16
three planes of bytes into pixels
    --reorder --sdt=u8 --ddt=u8 --dtag=nhwc 3x3x61x59
    cuda:tiled_map: chosen | x3, stores of 16
tiles three wide
    --reorder --sdt=u8 --ddt=f16 --stag=nhwc 2x3x31x29
    cuda:tiled_map: chosen | tiles of 3x
tiles of a flipped source into padding
    --reorder --ddt=s8 --dtag=aBc16b --strides=931x-49x-1: --attr-scales=dst:2 \
--attr-zero-points=dst:0 --attr-post-ops=sum:2 2x19x49
    cuda:tiled_map: chosen | stores of 16
blocks that do not nest
    --reorder --stag=aBc24b --dtag=aBc16b 3x50x7
    cuda:plain_map: chosen | 32-bit
blocks that do not nest, in 64 bits
    --reorder --stag=aBc24b --dtag=aBc16b 3x50x300
    cuda:plain_map: chosen | 64-bit
a shuffle of channels that lie last
    --shuffle --dt=f16 --tag=nhwc --group=58 3x116x5x7
    cuda:tiled_map: chosen
a shuffle of blocked channels
    --shuffle --dir=BWD_D --tag=nChw16c --group=4 3x20x5x7
    cuda:plain_map: chosen | zeroing the padding
a long sum in one pass
    --sum --sdt=bf16:bf16:bf16:bf16:bf16:bf16:bf16:bf16:bf16:s8:s8 --inputs=11 \
--scales=-1.25:0.25:1.75 41003
    cuda:single_pass_sum: chosen | 64-bit
a long sum as a chain
    --sum --sdt=f16 --stag=ab:ba --dtag=ab --inputs=16 17x40
    ref:sum_many_inputs: chosen | a chain of 3 sums
tiles of longer rows, where they share sectors
    --reorder --sdt=f16 --ddt=f16 --dtag=cba 33x21x24
    cuda:tiled_map: chosen | tiles of 8x8x33
tiles with a halo
    --reorder --dtag=ba 901x128
    cuda:tiled_map: chosen | with a halo
bytes whose reads need their words swizzled, in rows with gaps
    --reorder --sdt=u8 --ddt=u8 --dtag=ba --strides=129x1: 401x128
    cuda:tiled_map: chosen | with a halo, stores of 16
odd rows of bytes that only change places
    --reorder --sdt=u8 --ddt=u8 --dtag=bac 13x21x197
    cuda:vector_map: declines | end inside the output's vectors
ragged rows whose offsets a thread keeps
    --reorder --sdt=u8 --ddt=u8 --dtag=ecdba 47x5x5x3x40
    cuda:tiled_map: chosen | stores of 8
odd rows that a tile cuts, of an input that is realigned
    --reorder --sdt=f16 --ddt=f32 --dtag=cba 67x11x45
    cuda:tiled_map: chosen | with a halo | odd rows flattened
the same in bytes, along three axes
    --reorder --sdt=u8 --ddt=u8 --dtag=ecdba 49x5x3x3x67
    cuda:tiled_map: chosen | odd rows flattened, 64-bit
the same beside an input in the output's order
    --binary --sdt=bf16:bf16 --ddt=bf16 --stag=abc:cba --dtag=abc 37x13x49:37x13x49
    cuda:tiled_map: chosen | odd rows flattened
tiles read a vector at a time
    --reorder --sdt=f16 --ddt=bf16 --stag=acb --dtag=aBc16b 3x64x90
    cuda:tiled_map: chosen | stores of 8
pairs, a vector at a time
    --reduction --sdt=bf16 2003x2:2003x1
    cuda:reduce_packs: chosen | 4 results a thread
short columns in 64 bits
    --reduction --alg=min --sdt=u8 2x7x4096:2x1x4096
    cuda:reduce_packs: chosen | 64-bit
three bytes to a result
    --reduction --sdt=u8 --ddt=u8 --attr-post-ops=sum:2 200x3x29:200x1x29
    cuda:reduce_tiles: chosen | stores of 16
odd lines of results, whose vectors run on into the next
    --reduction --sdt=u8 --ddt=u8 --attr-post-ops=sum:2 5x3x501:5x1x501
    cuda:reduce_packs: chosen | 16 results a thread, realigned
short rows
    --reduction --sdt=f16 701x49:701x1
    cuda:reduce_tiles: chosen | 32-bit
short odd columns in 64 bits
    --reduction --alg=max --sdt=s8 --ddt=s8 3x5x3001:3x1x3001
    cuda:reduce_packs: chosen | realigned, 64-bit
the same with lines too short for that
    --reduction --alg=max --sdt=s8 --ddt=s8 311x5x29:311x1x29
    cuda:reduce_tiles: chosen | 64-bit
rows within a warp
    --reduction 301x64:301x1
    cuda:reduce_ordered: chosen: reduce_rows | unsplit
ragged rows of several warps
    --reduction --alg=min --sdt=bf16 7x2501:7x1
    cuda:reduce_ordered: chosen: reduce_rows | unsplit
a row merged over two levels
    --reduction 200003:1
    cuda:reduce_ordered: chosen: reduce_rows | merged in order, 4 at a time, 64-bit
split rows that lie apart
    --reduction --sdt=s32 --ddt=s64 150x2x601:1x2x1
    cuda:reduce_ordered: chosen: reduce_rows | merged in order
wide columns
    --reduction 3x2x3072:3x1x3072
    cuda:reduce_ordered: accepts: reduce_columns | unsplit, 32-bit
ragged wide columns
    --reduction --sdt=bf16 300x1001:1x1001
    cuda:reduce_ordered: chosen: reduce_columns | x 8 elements
columns of bytes
    --reduction --sdt=s8 --ddt=s32 300x4096:1x4096
    cuda:reduce_ordered: chosen: reduce_columns | x 16 elements
three columns, split
    --reduction --alg=max 50001x3:1x3
    cuda:reduce_ordered: chosen: reduce_columns | merged in order
columns in several steps
    --reduction 40x3x30x64:1x3x1x64
    cuda:reduce_ordered: chosen: reduce_columns | merged in order
short columns in small blocks
    --reduction --sdt=bf16 41x281x6:41x1x6
    cuda:reduce_tiles: chosen | results a tile
six bytes to a byte
    --reduction --alg=max --sdt=s8 --ddt=s8 9001x6:9001x1
    cuda:reduce_tiles: chosen | stores of 4
columns whose outer steps would move the alignment
    --reduction --alg=mean --sdt=s8 --ddt=f32 --attr-post-ops=add:f32:2 3x3x97x45:1x3x1x45
    cuda:reduce_ordered: chosen: reduce_columns | x 16 elements | a realigned window
a padded dim is reduced
    --reduction --alg=max --stag=aBc16b 4x19x70:4x1x70
    cuda:reduce_ordered: chosen | zeroing the padding
a reduction between blocks that do not nest
    --reduction --stag=aB24b --dtag=aB16b 900x50:1x50
    cuda:plain_reduce: chosen | 64-bit
backward along rows
    --prelu --dir=BWD_DW --sdt=f16:f32 20x3x2001:1x3x1
    cuda:reduce_ordered: chosen: reduce_rows | merged in order
backward over small images
    --prelu --dir=BWD_DW --sdt=bf16 40x65x49:1x65x1
    cuda:reduce_ordered: chosen: reduce_columns | x 8 elements
backward with half vectors, which need fewer odd rows
    --prelu --dir=BWD_DW --sdt=bf16 7x2001:1x2001
    cuda:reduce_ordered: chosen: reduce_columns | x 4 elements
backward in a block of five warps
    --prelu --dir=BWD_DW --sdt=f16 9x100x12:9x1x12
    cuda:reduce_ordered: chosen: reduce_columns on 9 x 160 threads
backward in a padded layout
    --prelu --dir=BWD_DW --stag=aBc8b 3x19x25:1x19x1
    cuda:reduce_ordered: chosen: reduce_columns | zeroing the padding
a gradient through a tile
    --eltwise --dir=BWD_D --alg=gelu_erf --dt=f32:bf16:f32 --tag=ba:ab 70x90
    cuda:tiled_map: chosen | stores of
a select of broadcast sources
    --binary --alg=select --sdt=s32:s8:f16 --ddt=s64 50x1:1x43:50x43
    cuda:vector_map: chosen | x 2 elements
a concat of whole vectors in 64 bits
    --concat --sdt=f16 1700x16:1700x8
    cuda:single_pass_concat: chosen | loads of 8, 64-bit
a concat of odd pieces
    --concat --sdt=bf16 --dtag=ab 50x13:50x1:50x0:50x30:50x1:50x2
    cuda:single_pass_concat: chosen | loads of 1
a concat that cuts a block
    --concat --sdt=f32:s8 --stag=aBc8b:abc --dtag=aBc16b 2x19x3:2x6x3
    cuda:concat_by_reorders: chosen | by way of the scratchpad
softmax within a warp
    --softmax --sdt=bf16 --ddt=bf16 37x112
    cuda:rows_on_chip: chosen | 4 threads a row
three planes of bytes, interleaved
    --concat --sdt=u8 --ddt=u8 9001x1:9001x1:9001x1
    cuda:single_pass_concat: chosen | interleave
a norm's gradients, summed over odd rows
    --lnorm --dir=BWD_DW --dt=f16 --flags=CH 301x203
    cuda:rows_on_chip: chosen | and an edge a thread, summing
softmax of short odd rows
    --softmax --sdt=f16 --ddt=f16 301x11
    cuda:rows_on_chip: chosen | short_rows | 1 threads a row
softmax of very short rows, in several rounds
    --softmax --sdt=f16 --ddt=f16 13001x3
    cuda:rows_on_chip: chosen | short_rows | 512 rows a tile
a norm of short rows that widens
    --lnorm --dt=bf16:f32 --flags=CH 71x94
    cuda:rows_on_chip: chosen | short_rows | 4 threads a row
softmax down an odd plane
    --softmax --sdt=f16 --ddt=f16 2x150x7x43
    cuda:rows_on_chip: chosen | short_rows | 2 threads a row, 128 rows
softmax's gradient down a few channels
    --softmax --dir=BWD_D --sdt=f32 --ddt=bf16 3x3x8193
    cuda:rows_on_chip: chosen | short_rows | 1 threads a row
a norm down an odd plane, with its statistics
    --lnorm --flags=CH --tag=acb 2x131x40
    cuda:rows_on_chip: chosen | short_rows | 32-bit
softmax down many small planes
    --softmax --sdt=f16 --ddt=f16 211x15x7
    cuda:rows_on_chip: chosen | short_rows | 252 rows a tile
softmax of short rows that share sectors
    --softmax --sdt=f16 --ddt=f16 301x24
    cuda:rows_on_chip: chosen | by way of a tile
softmax over warps, with edges, in 64 bits
    --softmax --alg=logsoftmax 41x1001
    cuda:rows_on_chip: chosen | and an edge a thread, 64-bit
softmax side by side, with scales and post-ops
    --softmax --attr-scales=src:0+dst:0 --attr-post-ops=add:f32:2+sum:2 3x21x44
    cuda:rows_on_chip: chosen | side by side
softmax down small planes, with scales and post-ops
    --softmax --ddt=f16 --attr-scales=src:0+dst:0 --attr-post-ops=add:f32:2+sum:2 3x21x44
    cuda:rows_on_chip: chosen | short_rows | 220 rows a tile
softmax backward in a large block
    --softmax --dir=BWD_D --sdt=f64 --ddt=f64 2x4200
    cuda:rows_on_chip: chosen | 1024 threads a row
a norm that saves its statistics
    --lnorm --flags=CH --strides=2400x304x-1: --stat_tag=ba 3x7x300
    cuda:rows_on_chip: chosen | x 4 elements
a norm's gradients, summed by several row groups
    --lnorm --dir=BWD_DW --flags=CH --dt=bf16 330x200
    cuda:rows_on_chip: chosen | summing Arg.DIFF_SCALE and Arg.DIFF_SHIFT
a norm's gradients, where some rows repeat
    --lnorm --dir=BWD_DW --flags=CH --strides=:64x0x1 4x100x64
    cuda:rows_on_chip: chosen | summing
softmax of short rows in blocks
    --softmax --sdt=bf16 --ddt=bf16 --stag=nChw8c 2x24x14x14
    cuda:rows_on_chip: chosen | elements a thread, 64-bit
a norm's gradients, side by side
    --lnorm --dir=BWD_DW --flags=CM --tag=ba 40x33
    cuda:rows_on_chip: chosen | reduce_ | side by side
channels side by side, with given statistics
    --bnorm --dir=FWD_I --dt=f16 --tag=axb --flags=GCHR mb3ic40ih9iw11
    cuda:channel_tiles: chosen | mapping | side by side
channels too large to hold, in 64 bits
    --bnorm --dt=bf16 --flags=CHA mb4100ic40
    cuda:channel_tiles: chosen | reducing | 64-bit
a channel's gradients in two kernels
    --bnorm --dir=BWD_DW --flags=CHR --inplace=true mb7ic2ih64iw64
    cuda:channel_tiles: chosen | reducing | then channel_tiles
small images, pixel by pixel
    --bnorm --dt=f16 --flags=CH mb120ic24ih7
    cuda:channel_tiles: chosen | splits merged | slabs of 392 rows side by side
three channels, four pixels at a time
    --gnorm --dt=f16 --tag=axb --flags=CH g3mb2ic3ih40
    cuda:channel_tiles: chosen | slabs of 12 rows side by side
groups of odd images, held on chip
    --gnorm --dt=bf16 --flags=CH --attr-post-ops=swish:1 g2mb3ic6ih19iw17
    cuda:channel_tiles: chosen | a block a slab | ragged runs
groups in registers
    --gnorm --dt=f16 --flags=CH g2mb3ic6ih16
    cuda:rows_on_chip: chosen | x 8 elements
a group's gradients, held by several blocks
    --gnorm --dir=BWD_DW --dt=bf16 --tag=axb --flags=CH --inplace=true g8mb2ic80ih20iw19
    cuda:channel_tiles: chosen | splits merged | holding | then reduce_
groups that blocks cut
    --gnorm --dir=BWD_DW --tag=aBx8b --flags=C g2mb2ic12iw9
    cuda:channels_in_passes: chosen | then vector_map
softmax over a padded dim
    --softmax --stag=aBc8b 2x19x6
    cuda:rows_in_passes: chosen | then vector_map
strips of paired maxima and their taps
    --pool --dt=bf16 --tag=axb mb2ic256ih7oh4kh3sh2ph1
    cuda:window_strips: chosen | 4 x 8 elements
gradients of maxima, into padding
    --pool --dir=BWD_D --dt=f16 --tag=aBx8b mb2ic12ih7oh4kh3sh2ph1
    cuda:window_strips: chosen | x 8 elements
tiles of odd images, with a ragged vector
    --pool --dir=FWD_I --alg=avg_np --dt=f16 --attr-post-ops=add:f32:per_oc mb1ic131ih7kh3ph1
    cuda:window_tiles: chosen | 7 x 2 images
large dilated windows in 64 bits
    --pool --dt=s8 mb1ic3id3kd2dd1pd1ih130kh7sh9ph3iw110kw19sw8dw1pw9
    cuda:window_strips: chosen | in a loop, 64-bit
pooling as a reduction
    --pool --alg=avg_p --attr-post-ops=add:f32:per_tensor mb2ic3ih48kh24sh24
    cuda:reduce_ordered:
upsampling by a whole factor
    --resampling --alg=linear --sdt=f16 --ddt=f16 mb2ic9ih5oh20
    cuda:window_strips: | x 4 images
gradients of upsampling, in a loop
    --resampling --dir=BWD_D --alg=linear --tag=axb mb2ic4ih7oh25
    cuda:window_strips: chosen | 4 x 4 elements a thread, in a loop
nearest as f32 finds it
    --resampling --in-f32=1 --sdt=u8 --ddt=u8 --tag=axb mb2ic3ih14oh46_iw26ow11
    cuda:window_strips: | x 2 images a thread, sliding
upsampling by any ratio
    --resampling --alg=linear --tag=axb mb1ic4id2od3ih7oh19iw5ow6
    cuda:window_strips: chosen | x 4 elements a thread, sliding
upsampling between corners, whose last row has no second tap
    --resampling --alg=linear --coordinates=corners --sdt=f16 --ddt=f16 --tag=axb \
--attr-post-ops=sum mb1ic8ih4oh8iw3ow5
    cuda:window_strips: chosen | 1 x 8 elements a thread, sliding
lrn's gradients in one pass
    --lrn --dir=BWD_D --whole=1 --dt=bf16 --tag=axb mb2ic23ih5ls4alpha1
    cuda:window_tiles: chosen | 6 x 1 elements
lrn's gradients in two passes
    --lrn --dir=BWD_D --alg=WITHIN --whole=1 mb2ic3ih6ls4alpha1
    cuda:window_strips: | then window_strips
lrn across blocked channels
    --lrn --tag=aBx8b mb2ic11ih3alpha1
    cuda:plain_window: chosen | zeroing the padding
a row by a matrix
    --matmul --impl=gemv --dt=bf16 --wtag=ba --bia-dt=f32 1x200:200x24
    cuda:gemv: chosen | reduce_rows
large tiles on ordinary cores, in 64 bits
    --matmul --wtag=ba --attr-post-ops=add:f32:3 380x36:36x252
    cuda:gemm_simt: chosen | 128x128x8 | 64-bit
ordinary cores, by copies of both factors
    --matmul --bia-dt=f32 2x70x37:1x37x67
    cuda:gemm_simt: chosen: realign_lines | both factors
f64 into columns, with K split
    --matmul --dt=f64 --dtag=ba 20x2100:2100x33
    cuda:gemm_simt: chosen | 64x64x16, 6 splits
large tiles on tensor cores, in a ragged band
    --matmul --impl=gemm_mma --dt=bf16 --bia-dt=f32 --attr-post-ops=relu 1100x72:72x136
    cuda:gemm_mma: | 128x128x64 | 64-bit
few rows, with K split and merged twice
    --matmul --impl=gemm_mma --dt=f16 --wtag=ba 5x1600:1600x40
    cuda:gemm_mma: chosen | 16x128x64, 5 splits
a batch of transposed rows, by packed weights
    --matmul --impl=gemm_mma --dt=f16 --stag=acb 2x260x70:2x70x259
    cuda:gemm_mma: | realign_lines on | 128x128x64
bytes with zero points
    --matmul --impl=gemm_mma --dt=u8:s8:s32 --attr-zero-points=src:common:3+wei:per_oc \
2x20x144:1x144x40
    cuda:gemm_mma: | reduce_rows on | u8 by s8
TF32
    --matmul --impl=gemm_mma --wtag=ba --attr-fpmath=tf32 40x52:52x44
    cuda:gemm_mma: | f32 by f32
4-bit weights in groups, with K split
    --matmul --impl=weight_only --dt=bf16:u4:bf16 --attr-scales=wei:per_ocic:bf16:128x1 \
--attr-zero-points=wei:per_ocic:u8:128x1 --attr-fpmath=bf16:true 5x5248:5248x20
    cuda:gemm_weight_only: chosen | 8x32x1024, 3 splits
a row by a block of 16 warps
    --matmul --impl=weight_only --dt=f16:s8:f16 --attr-scales=wei:per_ocic:f16:128x1 \
--attr-fpmath=f16:true 1x4224:4224x70
    cuda:gemm_weight_only: chosen | x 512 threads
signed 4-bit weights in small groups, the last of them short
    --matmul --impl=weight_only --dt=f16:s4:f32 --strides=:1x192: --stag=ba \
--attr-scales=wei:per_ocic:f32:32x1 --attr-fpmath=strict:true 70x171:171x40
    cuda:gemm_weight_only: chosen | tiled_map on | 64x128x128
many rows by weights that are scaled in pairs
    --matmul --impl=weight_only --dt=bf16:u4:bf16 --attr-scales=wei:per_ocic:bf16:32x1 \
--attr-zero-points=wei:per_ocic:u8:32x1 --attr-fpmath=bf16:true 130x352:352x200
    cuda:gemm_weight_only: chosen | gemm_weight_only_tma on
bytes by 4-bit weights in groups of 16
    --matmul --impl=weight_only --dt=s8:u4:f32 --attr-scales=wei:per_ocic:f8_e4m3:16x1 \
--attr-zero-points=wei:per_ocic:u4:16x1 11x288:288x40
    cuda:gemm_weight_only: chosen | f16 by u4
8-bit weights with a zero point
    --matmul --impl=weight_only --dt=f16:s8:f16 --attr-scales=wei:per_oc \
--attr-zero-points=wei:common:3 --attr-fpmath=f16:true 2x3x144:2x144x40
    cuda:gemm_weight_only: chosen | f16 by s8
fp8 weights
    --matmul --impl=weight_only --dt=bf16:f8_e4m3:f32 9x144:144x40
    cuda:gemm_weight_only: chosen | bf16 by f8_e4m3
bytes with scales in groups
    --matmul --impl=block_scaled --dt=u8:s8:f32 \
--attr-scales=src:per_tensor:f16:1x64+wei:per_ocic:bf16:32x1 40x160:160x36
    cuda:gemm_block_scaled: chosen | u8 by s8
4-bit floats with scales in groups
    --matmul --impl=block_scaled --dt=f4_e2m1:f4_e2m1:f32 \
--attr-scales=src:per_tensor:e8m0:1x32+wei:per_ocic:f8_e4m3:16x1 20x96:96x36
    cuda:gemm_block_scaled: chosen | bf16 by bf16
a convolution of groups, gathered by cp.async
    --conv --impl=conv_mma --dt=f16 g2mb2_ic48oc80_ih9kh3sh2ph1_iw7kw2dw1pw0
    cuda:conv_mma: chosen | f16 by f16
a deconvolution's phases on ordinary cores
    --deconv --impl=conv_simt --dt=f32 mb2_ic7oc50_ih5kh3sh2ph1
    cuda:conv_simt: chosen | then conv_simt
any convolution, from packed factors into padding
    --conv --impl=conv_generic --dir=FWD_B --dt=u8:s8:s32 --stag=abx --dtag=aBx32b \
--attr-zero-points=src:per_dim_1 g2mb9_ic6oc16_ih17kh3sh2dh1ph3_iw37kw2pw0
    cuda:conv_generic: accepts | 8 columns of 8 channels | zeroing the padding
any convolution's weights, in parts
    --deconv --impl=conv_generic --dir=BWD_WB --dt=f16 mb3_ic12oc6_id3kd2sd2_ih4kh3_iw9kw3sw3dw1
    cuda:conv_generic: accepts | 4 x 2 channels a thread, in 11 parts
depthwise patches, with ragged edges
    --conv --impl=conv_depthwise --dt=bf16 --stag=axb --dtag=axb --wtag=abx \
--attr-post-ops=sum+swish:1 g20mb6_ic20oc20_ih21kh3ph1
    cuda:conv_depthwise: chosen | patches of 4x8 and 2 channels last | 64-bit
depthwise patches of a transposed stride
    --conv --impl=conv_depthwise --dir=BWD_D --stag=abx --dtag=abx \
g3mb2_ic3oc6_ih13kh5sh2ph2_iw24kw5sw2pw2
    cuda:conv_depthwise: chosen | channels first
depthwise planes through shared memory
    --conv --impl=conv_depthwise --dt=f16 --stag=abx --dtag=abx --attr-post-ops=add:f32:3 \
g10mb4_ic10oc10_id3kd2_ih7kh3dh1ph2_iw7kw3pw1
    cuda:conv_depthwise: chosen | planes a block
depthwise patches, a line of taps at a time
    --conv --impl=conv_depthwise --stag=abx --dtag=abx g2mb1_ic2oc2_ih20kh17ph8
    cuda:conv_depthwise: chosen | in 17 lines
tall windows that slide
    --conv --impl=conv_sliding --stag=axb --dtag=axb g6mb3_ic6oc6_ih11kh7dh1ph6_iw10kw3pw1
    cuda:conv_sliding: chosen | channels last
depthwise weights, with the bias
    --conv --impl=conv_sliding --dir=BWD_WB --dt=bf16 --stag=abx --dtag=abx \
g5mb9_ic5oc10_ih24kh3sh2ph1
    cuda:conv_sliding: chosen | channels first
groups of four on tensor cores
    --conv --impl=conv_grouped --dt=bf16 --stag=axb --dtag=axb g18mb4_ic72oc72_ih13kh3ph1
    cuda:conv_grouped: chosen | 4 channels last | 64-bit
groups of 32 at a transposed stride, with channels first
    --conv --impl=conv_grouped --dir=BWD_D --dt=f16 --stag=abx --dtag=abx \
g2mb3_ic64oc64_ih9kh3sh2ph1
    cuda:conv_grouped: chosen | 4 channels last
the weights of groups of eight
    --conv --impl=conv_grouped --dir=BWD_WB --dt=f16 --stag=axb --dtag=axb g5mb6_ic40oc40_ih11kh3ph1
    cuda:conv_grouped: chosen | 2 channels last
bands of seven taps
    --conv --impl=conv_banded --dt=f16 --stag=axb --dtag=axb g40mb4_ic40oc40_ih14kh7ph3
    cuda:conv_banded: chosen | 2 channels last
"""
# These need thread block clusters.
_CLUSTER_PATHS = """
softmax in a cluster
    --softmax --sdt=bf16 --ddt=bf16 5x70001
    cuda:rows_on_chip: chosen | cluster of 8 | an edge
softmax side by side in a cluster
    --softmax --alg=logsoftmax 2x700x40
    cuda:rows_on_chip: chosen | in a cluster | side by side
a norm in a cluster
    --lnorm --flags=CH --dt=f64 3x9000
    cuda:rows_on_chip: chosen | in a cluster
a norm's gradients, summed in a cluster
    --lnorm --dir=BWD_DW --flags=CH --dt=f16 9x16000
    cuda:rows_on_chip: chosen | in a cluster | summing
a norm's gradients in a cluster
    --lnorm --dir=BWD_DW --flags=CH 3x40000
    cuda:rows_on_chip: chosen | in a cluster
a first layer's halos
    --conv --impl=conv_halo --dt=bf16 mb2_ic3oc32_ih31kh7sh2ph3
    cuda:conv_halo: chosen | padded_rows
a narrow gradient's halos
    --conv --impl=conv_halo --dir=BWD_W --dt=f16 mb4_ic32oc24_ih16kh3ph1
    cuda:conv_halo: chosen | conv_halo_weights
a deconvolution's phases, gathered by TMA
    --deconv --impl=conv_wgmma --dt=bf16 --attr-post-ops=sum mb2_ic72oc40_ih5oh10kh3sh2ph1
    cuda:conv_wgmma: accepts | then conv_wgmma
"""


def _read(table):
    lines = iter(map(str.strip, table.strip().splitlines()))
    return {name: (case_of(next(lines)), *next(lines).split(" | ")) for name in lines}


PATHS, CLUSTER_PATHS = _read(_PATHS), _read(_CLUSTER_PATHS)
