// Prints which PTX the device has chosen, and what the runtime says of clusters.
#include <cstdio>

__global__ void name_target() {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  printf("90a\n");
#elif defined(__CUDA_ARCH__)
  printf("%d\n", __CUDA_ARCH__ / 10);
#endif
}

__global__ void count_cluster(int* blocks) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  atomicMax(blocks, __clusterSizeInBlocks());
#endif
}

int main() {
  name_target<<<1, 1>>>();
  if (cudaDeviceSynchronize() != cudaSuccess || cudaGetLastError() != cudaSuccess) return 3;
  cudaDeviceProp card;
  cudaGetDeviceProperties(&card, 0);
  printf("%s %d.%d %d\n", card.name, card.major, card.minor, card.multiProcessorCount);
  if (!card.clusterLaunch) return 0;

  cudaLaunchAttribute attributes[2]{{cudaLaunchAttributeClusterDimension},
                                    {cudaLaunchAttributeProgrammaticStreamSerialization}};
  attributes[0].val.clusterDim = {16, 1, 1};
  attributes[1].val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(32), dim3(1024), 0, nullptr, attributes, 2};
  int *blocks, clusters = 0;
  cudaMallocManaged(&blocks, sizeof *blocks);
  *blocks = 0;
  cudaFuncSetAttribute(count_cluster, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
  cudaFuncAttributes traits;
  cudaFuncGetAttributes(&traits, count_cluster);
  cudaOccupancyMaxActiveClusters(&clusters, count_cluster, &config);
  for (int launch = 0; launch < 2; ++launch) cudaLaunchKernelEx(&config, count_cluster, blocks);
  cudaDeviceSynchronize();
  printf("%d %d %d\n", traits.nonPortableClusterSizeAllowed, clusters, *blocks);
}
