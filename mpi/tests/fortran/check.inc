! Included at the top of each test. A failed check ends the job and names its line.
#define CHECK(condition) if (.not. (condition)) call failed(__LINE__)

subroutine failed(line)
  implicit none
  integer, intent(in) :: line
  print '(a, i0)', 'a check failed on line ', line
  error stop 1
end subroutine
