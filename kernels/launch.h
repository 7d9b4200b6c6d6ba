// The kernels as plain functions of pointers and sizes, so that no vendor's compiler has to read LibTorch's
// headers. Each queues its work on `stream` and returns: none waits, allocates or validates. Each throws
// std::runtime_error if the launch is refused.
//
// Strides count elements. An untyped pointer holds the call's `element` type, and outputs are dense.
#pragma once

#include <cstdint>

// The simulator's build of the kernels is a library that exports only what is declared here.
#pragma GCC visibility push(default)
namespace fused {

using std::int64_t;

enum class Element : std::uint8_t { float32, float16, bfloat16 };

/// A cudaStream_t or a hipStream_t of the current device.
struct Stream {
  void* handle;
};

/// PyTorch's current stream on that device.
Stream current_stream(int device);

/// A matrix whose rows are dense, at any distance from each other.
struct Rows {
  const void* data;
  int64_t stride;
};

/// A 4-d tensor whose last dimension is dense. A stride of 0 broadcasts.
struct RowsIn4d {
  const void* data;
  int64_t strides[3];
};

/// A 4-d tensor of any layout.
struct Strided4d {
  const void* data;
  int64_t strides[4];
};

struct Extent {
  int y, x;
};

/// How windows slide over an image.
struct Windows {
  Extent in, out, kernel, stride, padding, dilation;
};

struct AddRmsNorm {
  Element element;
  int64_t rows, width;
  Rows input, residual;
  const void* weight;
  float eps;
  void* out;
  void* sum;
};

struct LayerNorm {
  Element element;
  int64_t rows, width;
  Rows input;
  const void* weight;  ///< May be null.
  const void* bias;    ///< May be null.
  float eps;
  void* out;
  float* mean;
  float* rstd;
};

struct LayerNormBackward {
  Element element;
  int64_t rows, width;
  Rows grad_out, input;
  const float* mean;
  const float* rstd;
  const void* weight;  ///< May be null.
  void* grad_input;
  void* grad_weight;
  void* grad_bias;
  int64_t slabs;    ///< How many parts the rows are split into for grad_weight and grad_bias. 0 without rows.
  float* partials;  ///< Scratch memory of [slabs, 2, width].
};

struct ScaledMaskedSoftmax {
  Element element;
  int64_t rows, width;
  int64_t heads, queries;  ///< The rows are [any, heads, queries].
  Rows input;
  RowsIn4d mask;  ///< A bool tensor, or null.
  float scale;
  void* out;
};

struct CrossEntropy {
  Element element;
  int64_t rows, classes;
  Rows logits;
  const int64_t* target;
  int64_t ignore_index;
  float* loss;
};

struct SiluAndMul {
  Element element;
  int64_t rows, width;  ///< The sizes of the output.
  Rows input;
  void* out;
};

struct RotaryEmbedding {
  Element element;
  int64_t batch, tokens, heads, width;
  int64_t pairs;  ///< The first 2 * pairs elements of each head are rotated.
  RowsIn4d input, cos, sin;
  bool interleaved;
  void* out;
};

struct ConvBiasRelu {
  Element element;
  int64_t batch, groups;
  int64_t in_channels, out_channels;  ///< The channels in each group.
  Windows windows;
  Strided4d input, weight;
  const void* bias;    ///< May be null.
  bool channels_last;  ///< The memory format of the output.
  void* out;
};

struct ReluMaxPool {
  Element element;
  int64_t batch, channels;
  Windows windows;
  Strided4d input;
  bool channels_last;  ///< The memory format of both outputs.
  void* out;
  int64_t* indices;
};

struct Attention {
  enum class Mask : std::uint8_t { none, boolean, float32, element };
  static constexpr int max_width = 256;

  Element element;
  int64_t batch, heads, key_heads, queries, keys;
  int width;
  RowsIn4d query, key, value;
  Mask mask_kind;
  Strided4d mask;
  bool causal;
  float scale;
  void* out;
};

void launch(const AddRmsNorm& call, Stream stream);
void launch(const LayerNorm& call, Stream stream);
void launch(const LayerNormBackward& call, Stream stream);
void launch(const ScaledMaskedSoftmax& call, Stream stream);
void launch(const CrossEntropy& call, Stream stream);
void launch(const SiluAndMul& call, Stream stream);
void launch(const RotaryEmbedding& call, Stream stream);
void launch(const ConvBiasRelu& call, Stream stream);
void launch(const ReluMaxPool& call, Stream stream);
void launch(const Attention& call, Stream stream);

}  // namespace fused
#pragma GCC visibility pop
