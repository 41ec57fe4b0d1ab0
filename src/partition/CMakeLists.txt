treadle_library(partition USES treadle_collective dep::protozero dep::xxhash)
