treadle_library(job USES treadle_net dep::protozero)
