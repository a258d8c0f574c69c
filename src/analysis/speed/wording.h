/* Puts a fault into words. */
#pragma once

#include "analysis/speed/fault.h"
#include "analysis/speed/stages.h"

void fault_to_finding(const struct fault *fault, const struct pace *pace,
                      const struct stages *stages, struct findings *findings);
/* Whether the job has since been back to its pace. */
bool fault_is_over(const struct fault *fault, const struct pace *pace);
