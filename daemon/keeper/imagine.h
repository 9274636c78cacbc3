/* What if: the inputs as they would be at the moment when a cluster restarts. */
#pragma once

#include "plan/consumer.h"

/* Each imagined consumer lets go of the pages that its server has mapped. */
void imagine_restarts(Consumers *consumers, Host *host);
