"""The errors of Solana's runtime. The number of each is its place in its list."""

TRANSACTION_ERRORS = """
    AccountInUse AccountLoadedTwice AccountNotFound ProgramAccountNotFound InsufficientFundsForFee
    InvalidAccountForFee AlreadyProcessed BlockhashNotFound InstructionError CallChainTooDeep
    MissingSignatureForFee InvalidAccountIndex SignatureFailure InvalidProgramForExecution
    SanitizeFailure ClusterMaintenance AccountBorrowOutstanding WouldExceedMaxBlockCostLimit
    UnsupportedVersion InvalidWritableAccount WouldExceedMaxAccountCostLimit
    WouldExceedAccountDataBlockLimit TooManyAccountLocks AddressLookupTableNotFound
    InvalidAddressLookupTableOwner InvalidAddressLookupTableData InvalidAddressLookupTableIndex
    InvalidRentPayingAccount WouldExceedMaxVoteCostLimit WouldExceedAccountDataTotalLimit
    DuplicateInstruction InsufficientFundsForRent MaxLoadedAccountsDataSizeExceeded
    InvalidLoadedAccountsDataSizeLimit ResanitizationNeeded ProgramExecutionTemporarilyRestricted
    UnbalancedTransaction ProgramCacheHitMaxLimit CommitCancelled
""".split()  # noqa: SIM905

INSTRUCTION_ERRORS = """
    GenericError InvalidArgument InvalidInstructionData InvalidAccountData AccountDataTooSmall
    InsufficientFunds IncorrectProgramId MissingRequiredSignature AccountAlreadyInitialized
    UninitializedAccount UnbalancedInstruction ModifiedProgramId ExternalAccountLamportSpend
    ExternalAccountDataModified ReadonlyLamportChange ReadonlyDataModified DuplicateAccountIndex
    ExecutableModified RentEpochModified NotEnoughAccountKeys AccountDataSizeChanged
    AccountNotExecutable AccountBorrowFailed AccountBorrowOutstanding DuplicateAccountOutOfSync
    Custom InvalidError ExecutableDataModified ExecutableLamportChange
    ExecutableAccountNotRentExempt UnsupportedProgramId CallDepth MissingAccount
    ReentrancyNotAllowed MaxSeedLengthExceeded InvalidSeeds InvalidRealloc
    ComputationalBudgetExceeded PrivilegeEscalation ProgramEnvironmentSetupFailure
    ProgramFailedToComplete ProgramFailedToCompile Immutable IncorrectAuthority BorshIoError
    AccountNotRentExempt InvalidAccountOwner ArithmeticOverflow UnsupportedSysvar IllegalOwner
    MaxAccountsDataAllocationsExceeded MaxAccountsExceeded MaxInstructionTraceLengthExceeded
    BuiltinProgramsMustConsumeComputeUnits
""".split()  # noqa: SIM905
