! Solves -u'' = 2 with u(0) = u(1) = 0, for which central differences give u = t (1 - t) exactly.
!
!     gfortran example.f90 $(pkg-config --cflags --libs cakrylov-fortran)
program example
    use cakrylov
    implicit none
    integer, parameter :: n = 99
    integer :: row_ptr(n + 1), col_idx(3 * n), i, j, k, status
    real(c_double) :: values(3 * n), b(n), x(n), t(n), error
    type(ca_result) :: result

    k = 1
    do i = 1, n
        row_ptr(i) = k
        do j = max(i - 1, 1), min(i + 1, n)
            col_idx(k) = j
            values(k) = merge(2, -1, i == j) * (n + 1)**2
            k = k + 1
        end do
    end do
    row_ptr(n + 1) = k
    b = 2

    status = ca_cg_solve(n, row_ptr, col_idx, values, b, x, result=result)
    if (status /= CA_OK) then
        print '(a, ": ", a)', ca_status_string(status), ca_last_error()
        stop 1
    end if

    t = [(i, i=1, n)] / (n + 1d0)
    error = maxval(abs(x - t * (1 - t)))
    print '(i0, " iterations, error ", es8.2)', result%iterations, error
    if (error > 1d-8) stop 1
end program
