/* A library that brings its own stub of MPI, as serial solvers do, and its own gloo. */
#ifndef ANSWER
#define ANSWER 0
#endif

int MPI_Barrier(int communicator);
void sent(int *buffer,
          int peer) __asm__("_ZN4gloo9transport3tcp13UnboundBuffer20handleSendCompletionEi");
int call_own_barrier(void);

int MPI_Barrier(int communicator)
{
    return communicator + ANSWER;
}

void sent(int *buffer, int peer)
{
    *buffer = 100 * ANSWER + peer;
}

int call_own_barrier(void)
{
    int buffer;
    sent(&buffer, 1);
    return MPI_Barrier(1) + buffer;
}
